import { ApiError, type ColumnInfo, type Page, type PageOptions, type Row } from "../../client/index.ts";
import { formatCount, pluralize } from "../../common/format-count.ts";

const MAX_BUFFERED_ROWS = 5000;
const MAX_BUFFERED_CELLS = 50_000;

/** The latest rows of an output log or a set-aside log: contiguous, oldest first. */
export interface LogTail {
  /** The columns of the latest row. Rows from before a replacement may have other columns. */
  columns: ColumnInfo[];
  rows: Row[];
  /** The last `_seq` that was read. */
  cursor: number;
}

export const EMPTY_TAIL: LogTail = { columns: [], rows: [], cursor: 0 };

export function getMaxBufferedRows(columns: readonly ColumnInfo[]): number {
  return Math.min(MAX_BUFFERED_ROWS, Math.ceil(MAX_BUFFERED_CELLS / columns.length));
}

/** Advances `tail` to `lastSeq`. It reads at most `maxRows` rows, so the cost does not depend on the output rate. */
export async function advanceTail(
  tail: LogTail,
  lastSeq: number,
  maxRows: number,
  readPage: (options: PageOptions) => Promise<Page>,
): Promise<LogTail> {
  if (tail.cursor === lastSeq) return tail;
  // `lastSeq` decreases only if the group was deleted and registered again.
  let { columns, rows, cursor } = lastSeq < tail.cursor ? EMPTY_TAIL : tail;
  if (cursor < lastSeq - maxRows) [rows, cursor] = [[], lastSeq - maxRows];
  while (cursor < lastSeq) {
    try {
      const page = await readPage({ after: cursor, limit: lastSeq - cursor });
      if (page.rows.length === 0) break;
      [columns, rows, cursor] = [page.columns, [...rows, ...page.rows], page.next];
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "OUTPUT_EXPIRED")) throw error;
      [rows, cursor] = [[], Math.min(lastSeq, Number(error.details.oldest) - 1)];
    }
  }
  return { columns, rows: rows.slice(-maxRows), cursor };
}

export function formatTailCaption(noun: string, { rows, cursor }: LogTail = EMPTY_TAIL): string {
  const total = pluralize(cursor, noun);
  return rows.length < cursor ? `the last ${formatCount(rows.length)} of ${total}` : total;
}

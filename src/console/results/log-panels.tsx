import type { VNode } from "preact";
import type { GroupStatus, QueryStatus, RowSource, StreamStatus } from "../../client/index.ts";
import { SEQ_COLUMN, SET_ASIDE_COLUMNS, TIME_COLUMN } from "../../client/result-columns.ts";
import type { RetainedLog } from "../../common/api.ts";
import { createClient } from "../api-client.ts";
import { type Poll, usePoll } from "../hooks/use-poll.ts";
import { Chart } from "./chart.tsx";
import { EmptyResults } from "./empty-results.tsx";
import { LiveCard } from "./live-card.tsx";
import { advanceTail, EMPTY_TAIL, formatTailCaption, getMaxBufferedRows, type LogTail } from "./log-tail.ts";
import { getMaxTableRows, RowsTable } from "./rows-table.tsx";

function useLogTail(groupName: string, source: RowSource, lastSeq: number, maxRows: number): Poll<LogTail> {
  return usePoll<LogTail>((previous = EMPTY_TAIL) =>
    advanceTail(previous, lastSeq, maxRows, (options) => createClient().page(groupName, source, options)),
  );
}

/** Shows the latest output rows of a stream query. */
export function OutputPanel({ group, query }: { group: GroupStatus; query: QueryStatus }): VNode {
  const poll = useLogTail(group.name, query.name, query.lastSeq, getMaxBufferedRows(query.columns));
  const { columns, rows } = poll.value ?? EMPTY_TAIL;
  const tableColumns = [SEQ_COLUMN, TIME_COLUMN, ...columns];
  return (
    <LiveCard title={query.name} caption={formatTailCaption("row", poll.value)} poll={poll}>
      {poll.value && rows.length === 0 && <EmptyResults group={group} />}
      {rows.length > 0 && <Chart columns={columns} rows={rows} />}
      {rows.length > 0 && <RowsTable label="Rows" columns={tableColumns} rows={rows.toReversed()} />}
    </LiveCard>
  );
}

/** Shows the latest rows of a removed query or stream. */
export function RetainedPanel({ groupName, log }: { groupName: string; log: RetainedLog }): VNode {
  const source = log.kind === "query" ? log.name : { setAside: log.name };
  const poll = useLogTail(groupName, source, log.lastSeq, getMaxTableRows([SEQ_COLUMN]));
  const { columns, rows } = poll.value ?? EMPTY_TAIL;
  const allColumns = [SEQ_COLUMN, TIME_COLUMN, ...columns, ...(log.kind === "query" ? [] : SET_ASIDE_COLUMNS)];
  return (
    <LiveCard title={`${log.name} (retained)`} caption={formatTailCaption("row", poll.value)} poll={poll}>
      {rows.length > 0 && <RowsTable label="Retained rows" columns={allColumns} rows={rows.toReversed()} />}
    </LiveCard>
  );
}

export function SetAsidePanel({ groupName, stream }: { groupName: string; stream: StreamStatus }): VNode {
  const poll = useLogTail(groupName, { setAside: stream.name }, stream.setAside, getMaxTableRows(stream.columns));
  const { rows } = poll.value ?? EMPTY_TAIL;
  // Late and skipped tuples have other columns than invalid ones. Only the columns that occur are shown.
  const allColumns = [SEQ_COLUMN, { name: "_reason", type: "VARCHAR" }, ...SET_ASIDE_COLUMNS, ...stream.columns];
  const columns = allColumns.filter(({ name }) => rows.some((row) => name in row));
  return (
    <LiveCard title="Set aside" caption={formatTailCaption("tuple", poll.value)} poll={poll}>
      {rows.length === 0 && (
        <p class="empty-state">Invalid and skipped tuples appear here, and late ones that a query could not take.</p>
      )}
      {rows.length > 0 && <RowsTable label="Set-aside tuples" columns={columns} rows={rows.toReversed()} />}
    </LiveCard>
  );
}

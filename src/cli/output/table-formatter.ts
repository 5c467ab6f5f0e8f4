import { escapeControlCharacters, getDisplayWidth } from "./terminal.ts";

/** Keeps one long value from widening all subsequent rows. */
const MAX_COLUMN_WIDTH = 60;

/** Aligns `rows` as lines of text. `widths` is updated in place, so that columns never narrow between batches. */
export function alignRows(rows: readonly unknown[][], isRightAligned: readonly boolean[], widths: number[]): string[] {
  const cellRows = rows.map((values) => values.map(formatCell));
  for (const cells of cellRows) {
    for (const [index, text] of cells.entries()) {
      widths[index] = Math.max(widths[index] ?? 0, Math.min(getDisplayWidth(text), MAX_COLUMN_WIDTH));
    }
  }
  const padCell = (text: string, index: number): string => {
    const padding = " ".repeat(Math.max(0, widths[index] - getDisplayWidth(text)));
    return isRightAligned[index] ? padding + text : text + padding;
  };
  return cellRows.map((cells) => cells.map(padCell).join("  ").trimEnd());
}

function formatCell(value: unknown): string {
  const singleLine = String(value ?? "NULL").replace(/[\r\n\t]/g, (space) => JSON.stringify(space).slice(1, -1));
  return escapeControlCharacters(singleLine);
}

/** Formats a complete table whose header is the keys of the first row. `rows` must not be empty. */
export function formatTable(rows: readonly Record<string, string | number>[]): string {
  const isRightAligned = Object.values(rows[0]).map((value) => typeof value === "number");
  return alignRows([Object.keys(rows[0]), ...rows.map(Object.values)], isRightAligned, []).join("\n");
}

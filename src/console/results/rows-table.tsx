import type { VNode } from "preact";
import type { ColumnInfo, Row } from "../../client/index.ts";
import { isNumericColumn } from "../../client/result-columns.ts";
import { Table, type TableColumn } from "../components/table.tsx";

const MAX_ROWS = 100;
/** Rendering cost grows with the number of cells, so a wide table shows fewer rows. */
const MAX_CELLS = 5000;
const MAX_TEXT_LENGTH = 500;

export function getMaxTableRows(columns: readonly ColumnInfo[]): number {
  return Math.min(MAX_ROWS, Math.ceil(MAX_CELLS / columns.length));
}

function renderValue(value: unknown): VNode | string {
  if (value === null) return <span class="hint">NULL</span>;
  // Digits after the 15th are floating-point rounding error, as in 74.42999999999999.
  if (typeof value === "number" && !Number.isInteger(value)) {
    return <span title={String(value)}>{Number(value.toPrecision(15))}</span>;
  }
  const text = String(value ?? "");
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text;
}

function toTableColumn(column: ColumnInfo): TableColumn<Row> {
  const title = [`${column.name} `, <small key="type">{column.type}</small>];
  const kind = isNumericColumn(column) ? "numeric" : undefined;
  return { title, kind, render: (row) => renderValue(row[column.name]) };
}

/** Shows the first `getMaxTableRows(columns)` of `rows`. */
export function RowsTable({ label, columns, rows }: { label: string; columns: ColumnInfo[]; rows: Row[] }): VNode {
  const visibleRows = rows.slice(0, getMaxTableRows(columns));
  return <Table label={label} class="rows-table" columns={columns.map(toTableColumn)} rows={visibleRows} />;
}

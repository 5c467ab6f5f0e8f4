import type { ColumnInfo } from "../common/api.ts";

/** The metadata columns of every row in an output log or a set-aside log. */
export const SEQ_COLUMN: ColumnInfo = { name: "_seq", type: "BIGINT" };
export const TIME_COLUMN: ColumnInfo = { name: "_time", type: "TIMESTAMP" };
/** The columns that only some set-aside tuples have: the first two an invalid tuple, and the last a late one. */
export const SET_ASIDE_COLUMNS: ColumnInfo[] = [
  { name: "_error", type: "VARCHAR" },
  { name: "_raw", type: "VARCHAR" },
  { name: "_queries", type: "JSON" },
];

export function isNumericColumn({ type }: ColumnInfo): boolean {
  return /INT|REAL|FLOAT|DOUBLE|DEC/.test(type);
}

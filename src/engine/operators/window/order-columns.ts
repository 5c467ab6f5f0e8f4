import type { RowBuffer } from "../../../columnar/row-buffer.ts";
import type { Micros } from "../../../types/value.ts";

/** Sets the cells that follow the `tupleWidth` values of the row at `offset`, as far as `rows` has such columns. */
export function setOrderColumns(
  rows: RowBuffer,
  offset: number,
  tupleWidth: number,
  arrival: number,
  time: Micros,
): void {
  if (rows.width > tupleWidth) rows.cells[offset + tupleWidth] = arrival;
  if (rows.width > tupleWidth + 1) rows.cells[offset + tupleWidth + 1] = time;
}

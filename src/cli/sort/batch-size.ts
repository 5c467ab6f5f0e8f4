import type { RecordBatch } from "../../columnar/record-batch.ts";
import { TextVector } from "../../columnar/text-vector.ts";

/** Returns the memory that the rows of `batch` occupy. */
export function getByteLength({ rowCount, times, columns }: RecordBatch): number {
  let byteLength = rowCount * times.BYTES_PER_ELEMENT;
  for (const column of columns) {
    for (const buffer of column.buffers) byteLength += rowCount * buffer.BYTES_PER_ELEMENT;
    if (column instanceof TextVector) byteLength += column.getStartOffset(rowCount);
  }
  return byteLength;
}

/** Yields the rows of `batch` in non-empty slices of about `sliceBytes`. */
export function* splitBatch(batch: RecordBatch, sliceBytes: number): Generator<RecordBatch> {
  const { rowCount } = batch;
  const sliceRows = Math.ceil((rowCount * sliceBytes) / getByteLength(batch));
  for (let row = 0; row < rowCount; row += sliceRows) yield batch.slice(row, Math.min(rowCount, row + sliceRows));
}

import { binarySearch } from "../common/binary-search.ts";
import type { Field, Micros, SqlTypeName, Value } from "../types/value.ts";
import { growArray } from "./column-buffer.ts";
import {
  BigIntVector,
  BooleanVector,
  type ColumnVector,
  Float64Vector,
  Int32Vector,
  TimestampVector,
} from "./column-vector.ts";
import type { RowBuffer } from "./row-buffer.ts";
import { TextVector } from "./text-vector.ts";

/** The physical layout of each SQL type. It is part of the stored format. */
const VECTOR_CLASSES: Record<SqlTypeName, new (capacity: number) => ColumnVector> = {
  TINYINT: Int32Vector,
  SMALLINT: Int32Vector,
  INT: Int32Vector,
  BIGINT: BigIntVector,
  REAL: Float64Vector,
  FLOAT: Float64Vector,
  DOUBLE: Float64Vector,
  DECIMAL: TextVector,
  CHAR: TextVector,
  VARCHAR: TextVector,
  BOOLEAN: BooleanVector,
  DATE: Int32Vector,
  TIME: Int32Vector,
  TIMESTAMP: TimestampVector,
  JSON: TextVector,
};

/** The rows of `batch` in [`startRow`, `endRow`). */
export interface BatchRange {
  readonly batch: RecordBatch;
  readonly startRow: number;
  readonly endRow: number;
}

export function getFullRange(batch: RecordBatch): BatchRange {
  return { batch, startRow: 0, endRow: batch.rowCount };
}

/** Tuples of one stream or query, from any number of instants, in columnar layout. Row ranges exclude their end. */
export class RecordBatch {
  rowCount = 0;
  /** The time of each row's instant. Its length is the capacity of the batch. */
  times: Float64Array;
  readonly columns: readonly ColumnVector[];

  constructor(
    readonly fields: readonly Field[],
    capacity = 8,
  ) {
    this.times = new Float64Array(capacity);
    // Not `map`: once optimized it returns another elements kind, which deoptimizes every loop over `columns`.
    this.columns = Array.from(fields, ({ type }) => new VECTOR_CLASSES[type.name](capacity));
  }

  /** Ensures capacity for `additionalRows` more rows. It may replace `times` and the column buffers. */
  reserve(additionalRows: number): void {
    const capacity = this.rowCount + additionalRows;
    if (capacity > this.times.length) this.resize(Math.max(capacity, this.times.length * 2));
  }

  /** Grows to exactly `capacity` rows. */
  resize(capacity: number): void {
    this.times = growArray(this.times, capacity);
    for (const column of this.columns) column.resize(this.times.length);
  }

  /** Removes all rows, and retains the capacity. */
  clear(): this {
    this.rowCount = 0;
    for (const column of this.columns) column.nulls = undefined;
    return this;
  }

  appendRow(time: Micros, values: readonly Value[]): void {
    this.reserve(1);
    for (let i = 0; i < this.columns.length; i++) this.columns[i].set(this.rowCount, values[i]);
    this.times[this.rowCount++] = time;
  }

  /** Appends the tuples of a stream in the instant at `time`. */
  appendRows(time: Micros, { cells, rowCount, width }: RowBuffer): void {
    this.reserve(rowCount);
    for (let i = 0; i < width; i++) this.columns[i].setCells(this.rowCount, cells, i, width, rowCount);
    for (let row = 0; row < rowCount; row++) this.times[this.rowCount++] = time;
  }

  /** Appends a row range of `source`, which must have the same column types. */
  appendRange(source: RecordBatch, startRow: number, endRow: number): void {
    const { columns } = this;
    this.reserve(endRow - startRow);
    for (let i = 0; i < columns.length; i++) columns[i].copyRange(this.rowCount, source.columns[i], startRow, endRow);
    for (let row = startRow; row < endRow; row++) this.times[this.rowCount++] = source.times[row];
  }

  /** Returns a copy of a row range, or this batch if the range covers all rows. */
  slice(startRow: number, endRow: number): RecordBatch {
    if (endRow - startRow === this.rowCount) return this;
    const result = new RecordBatch(this.fields, endRow - startRow);
    result.appendRange(this, startRow, endRow);
    return result;
  }

  /** Returns a new batch of the rows at `rowIndexes`, in that order. */
  gatherRows(rowIndexes: ArrayLike<number>): RecordBatch {
    const result = new RecordBatch(this.fields, rowIndexes.length);
    for (const [i, column] of result.columns.entries()) column.gather(this.columns[i], rowIndexes);
    result.gatherTimes(this, rowIndexes);
    return result;
  }

  /** Sets `times` and `rowCount` of an empty batch from `rowIndexes` of `source`. The caller fills the columns. */
  gatherTimes(source: RecordBatch, rowIndexes: ArrayLike<number>): void {
    for (let i = 0; i < rowIndexes.length; i++) this.times[i] = source.times[rowIndexes[i]];
    this.rowCount = rowIndexes.length;
  }

  /** Counts the leading rows whose time satisfies `predicate`, which must be false for all later rows. */
  countRowsWhile(predicate: (time: Micros) => boolean): number {
    return binarySearch(0, this.rowCount, (row) => !predicate(this.times[row]));
  }

  /** Appends a row range to `target`, with weight 1. Only the cells of `requiredColumns` are filled. */
  readRows(startRow: number, endRow: number, requiredColumns: readonly number[], target: RowBuffer): void {
    const offset = target.rowCount * target.width;
    for (let row = startRow; row < endRow; row++) target.addRow(1);
    for (const i of requiredColumns) this.columns[i].getCells(startRow, endRow, target.cells, offset + i, target.width);
  }

  getRow(row: number): Value[] {
    return this.columns.map((column) => column.get(row));
  }
}

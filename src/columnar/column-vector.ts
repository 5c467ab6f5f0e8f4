import { createTimestampValue, getEpochMs, getNanoOfMs } from "../types/temporal/timestamp-value.ts";
import type { Value } from "../types/value.ts";
import {
  type ColumnBuffer,
  deserializeBuffer,
  growArray,
  type SerializedBuffer,
  serializeBuffer,
} from "./column-buffer.ts";
import { MAX_LOOP_LENGTH } from "./utf8.ts";

const EMPTY_BYTES = new Uint8Array();

/**
 * One column of a record batch, stored in typed arrays with one element per row. Rows must be written in ascending
 * order, and only the last written row may be overwritten. Row ranges exclude their end.
 *
 * The most common subclasses override `getCells` and `setCells`, because V8 cannot inline `read` and `write` into a
 * loop that all subclasses share.
 */
export abstract class ColumnVector {
  /** 1 for each NULL row. Allocated at the first NULL. */
  nulls: Uint8Array | undefined = undefined;

  abstract buffers: ColumnBuffer[];

  constructor(protected capacity: number) {}

  protected abstract read(row: number): Value;
  protected abstract write(row: number, value: Value): void;

  get(row: number): Value {
    return this.nulls !== undefined && this.nulls[row] === 1 ? null : this.read(row);
  }

  set(row: number, value: Value): void {
    if (value === null) {
      this.setNull(row);
      return;
    }
    if (this.nulls !== undefined) this.nulls[row] = 0;
    this.write(row, value);
  }

  setNull(row: number): void {
    this.nulls ??= new Uint8Array(this.capacity);
    this.nulls[row] = 1;
  }

  /** Reads a row range into `cells[offset]`, `cells[offset + stride]`, and so on. */
  getCells(startRow: number, endRow: number, cells: Value[], offset: number, stride: number): void {
    for (let row = startRow, cell = offset; row < endRow; row++, cell += stride) cells[cell] = this.get(row);
  }

  /** Writes `rowCount` rows at `startRow` from `cells[offset]`, `cells[offset + stride]`, and so on. */
  setCells(startRow: number, cells: readonly Value[], offset: number, stride: number, rowCount: number): void {
    for (let i = 0; i < rowCount; i++) this.set(startRow + i, cells[offset + i * stride]);
  }

  /** Copies a row range of `source`, a vector of the same class, to `targetRow`. */
  copyRange(targetRow: number, source: ColumnVector, startRow: number, endRow: number): void {
    this.copyBuffers(targetRow, source, startRow, endRow);
    if (source.nulls === undefined) return;
    for (let i = startRow; i < endRow; i++) if (source.nulls[i] === 1) this.setNull(targetRow + i - startRow);
  }

  /** Sets each row `i` to row `rowIndexes[i]` of `source`, a vector of the same class. */
  gather(source: ColumnVector, rowIndexes: ArrayLike<number>): void {
    for (let bufferIndex = 0; bufferIndex < this.buffers.length; bufferIndex++) {
      const target = this.buffers[bufferIndex];
      const values = source.buffers[bufferIndex];
      for (let i = 0; i < rowIndexes.length; i++) target[i] = values[rowIndexes[i]];
    }
    if (source.nulls === undefined) return;
    for (let i = 0; i < rowIndexes.length; i++) if (source.nulls[rowIndexes[i]] === 1) this.setNull(i);
  }

  protected copyBuffers(targetRow: number, source: ColumnVector, startRow: number, endRow: number): void {
    for (let bufferIndex = 0; bufferIndex < this.buffers.length; bufferIndex++) {
      const target = this.buffers[bufferIndex];
      const values = source.buffers[bufferIndex];
      if (endRow - startRow > MAX_LOOP_LENGTH) target.set(values.subarray(startRow, endRow), targetRow);
      else for (let i = startRow; i < endRow; i++) target[targetRow + i - startRow] = values[i];
    }
  }

  resize(capacity: number): void {
    this.capacity = capacity;
    for (const [i, buffer] of this.buffers.entries()) this.buffers[i] = growArray(buffer, capacity);
    this.nulls &&= growArray(this.nulls, capacity);
  }

  /** Returns the stored form: the NULL flags, which are empty if there is no NULL, and then each of `buffers`. */
  serialize(rowCount: number): SerializedBuffer[] {
    const nulls = this.nulls?.subarray(0, rowCount) ?? EMPTY_BYTES;
    return [nulls, ...this.buffers.map((buffer) => serializeBuffer(buffer, rowCount))];
  }

  /** Fills an empty vector from the result of `serialize`. */
  deserialize([nulls, ...serializedBuffers]: readonly SerializedBuffer[], rowCount: number): void {
    this.resize(rowCount);
    if (nulls.length > 0) this.nulls = new Uint8Array(nulls as Uint8Array);
    for (const [i, buffer] of this.buffers.entries()) deserializeBuffer(serializedBuffers[i], buffer);
  }
}

export class Int32Vector extends ColumnVector {
  buffers: [Int32Array] = [new Int32Array(this.capacity)];

  protected read(row: number): Value {
    return this.buffers[0][row];
  }

  protected write(row: number, value: Value): void {
    this.buffers[0][row] = value as number;
  }

  override getCells(startRow: number, endRow: number, cells: Value[], offset: number, stride: number): void {
    if (this.nulls !== undefined) super.getCells(startRow, endRow, cells, offset, stride);
    else for (let row = startRow, cell = offset; row < endRow; row++, cell += stride) cells[cell] = this.read(row);
  }

  override setCells(startRow: number, cells: readonly Value[], offset: number, stride: number, rowCount: number): void {
    for (let i = 0; i < rowCount; i++) {
      const value = cells[offset + i * stride];
      if (value === null || this.nulls !== undefined) this.set(startRow + i, value);
      else this.write(startRow + i, value);
    }
  }
}

export class Float64Vector extends ColumnVector {
  buffers: [Float64Array] = [new Float64Array(this.capacity)];

  protected read(row: number): Value {
    return this.buffers[0][row];
  }

  protected write(row: number, value: Value): void {
    this.buffers[0][row] = value as number;
  }
}

export class BooleanVector extends Int32Vector {
  protected override read(row: number): Value {
    return this.buffers[0][row] === 1;
  }
}

/** Stores `billions * 1e9 + units`, both with the same sign, so that parsing and formatting need no `bigint`. */
export class BigIntVector extends ColumnVector {
  buffers: [billions: Float64Array, units: Int32Array] = [
    new Float64Array(this.capacity),
    new Int32Array(this.capacity),
  ];

  protected read(row: number): Value {
    const billions = this.buffers[0][row];
    const units = this.buffers[1][row];
    if (billions === 0) return units;
    const value = billions * 1e9 + units;
    return Number.isSafeInteger(value) ? value : BigInt(billions) * 1_000_000_000n + BigInt(units);
  }

  protected write(row: number, value: Value): void {
    if (typeof value === "bigint") {
      this.buffers[0][row] = Number(value / 1_000_000_000n);
      this.buffers[1][row] = Number(value % 1_000_000_000n);
    } else {
      const billions = Math.trunc((value as number) / 1e9);
      this.buffers[0][row] = billions;
      this.buffers[1][row] = (value as number) - billions * 1e9;
    }
  }
}

export class TimestampVector extends ColumnVector {
  buffers: [epochMs: Float64Array, nanoOfMs: Int32Array] = [
    new Float64Array(this.capacity),
    new Int32Array(this.capacity),
  ];

  protected read(row: number): Value {
    return createTimestampValue(this.buffers[0][row], this.buffers[1][row]);
  }

  /** V8 boxes each timestamp in a heap number, so consecutive equal timestamps share one. */
  override getCells(startRow: number, endRow: number, cells: Value[], offset: number, stride: number): void {
    const { 0: epochMs, 1: nanoOfMs } = this.buffers;
    for (let row = startRow, cell = offset; row < endRow; row++, cell += stride) {
      const isRepeated = row > startRow && epochMs[row] === epochMs[row - 1] && nanoOfMs[row] === nanoOfMs[row - 1];
      cells[cell] = isRepeated && this.nulls === undefined ? cells[cell - stride] : this.get(row);
    }
  }

  protected write(row: number, value: Value): void {
    this.buffers[0][row] = getEpochMs(value);
    this.buffers[1][row] = getNanoOfMs(value);
  }
}

import type { Value } from "../types/value.ts";
import type { SerializedBuffer } from "./column-buffer.ts";
import { ColumnVector } from "./column-vector.ts";
import { copyBytes, decodeUtf8, writeUtf8 } from "./utf8.ts";

const INITIAL_BYTES_PER_ROW = 8;

/** Stores the UTF-8 text of all rows contiguously in `bytes`, and the end offset of each row in a buffer. */
export class TextVector extends ColumnVector {
  buffers: [endOffsets: Int32Array] = [new Int32Array(this.capacity)];
  bytes: Buffer = Buffer.allocUnsafe(this.capacity * INITIAL_BYTES_PER_ROW);
  #view: DataView | undefined;

  get view(): DataView {
    this.#view ??= new DataView(this.bytes.buffer, this.bytes.byteOffset, this.bytes.length);
    return this.#view;
  }

  getStartOffset(row: number): number {
    return row === 0 ? 0 : this.buffers[0][row - 1];
  }

  /** Ensures capacity for `byteLength` bytes in `row`, and returns their offset. It may replace `bytes`. */
  reserveBytes(row: number, byteLength: number): number {
    const offset = this.getStartOffset(row);
    if (offset + byteLength > this.bytes.length) this.#growBytes(Math.max(offset + byteLength, this.bytes.length * 2));
    return offset;
  }

  /** Grows `bytes` too, so that a large batch is not copied repeatedly as it fills. */
  override resize(capacity: number): void {
    super.resize(capacity);
    if (capacity * INITIAL_BYTES_PER_ROW > this.bytes.length) this.#growBytes(capacity * INITIAL_BYTES_PER_ROW);
  }

  #growBytes(byteLength: number): void {
    const larger = Buffer.allocUnsafe(byteLength);
    larger.set(this.bytes);
    this.bytes = larger;
    this.#view = undefined;
  }

  /** Sets `row` to a range of `source`, which must be valid UTF-8. */
  setBytes(row: number, source: Uint8Array, start: number, end: number): void {
    const offset = this.reserveBytes(row, end - start);
    this.buffers[0][row] = copyBytes(source, start, end, this.bytes, offset);
  }

  protected read(row: number): Value {
    return decodeUtf8(this.bytes, this.getStartOffset(row), this.buffers[0][row]);
  }

  override getCells(startRow: number, endRow: number, cells: Value[], offset: number, stride: number): void {
    if (this.nulls !== undefined) super.getCells(startRow, endRow, cells, offset, stride);
    else for (let row = startRow, cell = offset; row < endRow; row++, cell += stride) cells[cell] = this.read(row);
  }

  protected write(row: number, value: Value): void {
    const offset = this.reserveBytes(row, (value as string).length * 3);
    this.buffers[0][row] = writeUtf8(this.bytes, offset, value as string);
  }

  override setNull(row: number): void {
    super.setNull(row);
    this.buffers[0][row] = this.getStartOffset(row);
  }

  protected override copyBuffers(targetRow: number, source: TextVector, startRow: number, endRow: number): void {
    const [start, end] = [source.getStartOffset(startRow), source.getStartOffset(endRow)];
    const offset = this.reserveBytes(targetRow, end - start);
    copyBytes(source.bytes, start, end, this.bytes, offset);
    const shift = offset - start;
    for (let i = startRow; i < endRow; i++) this.buffers[0][targetRow + i - startRow] = source.buffers[0][i] + shift;
  }

  override gather(source: TextVector, rowIndexes: ArrayLike<number>): void {
    for (let i = 0; i < rowIndexes.length; i++) this.copyRange(i, source, rowIndexes[i], rowIndexes[i] + 1);
  }

  override serialize(rowCount: number): SerializedBuffer[] {
    return [...super.serialize(rowCount), this.bytes.subarray(0, this.getStartOffset(rowCount))];
  }

  override deserialize(serialized: readonly SerializedBuffer[], rowCount: number): void {
    super.deserialize(serialized, rowCount);
    const text = serialized[2] as Uint8Array;
    this.reserveBytes(0, text.length);
    this.bytes.set(text);
  }
}

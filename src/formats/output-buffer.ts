import { writeUtf8 } from "../columnar/utf8.ts";
import { createDataView, MINUS, POINT, ZERO } from "./ascii.ts";
import { writeEightDigits, writeInteger, writeThreeDigits } from "./integer-writer.ts";

/** Constant text, pre-encoded so that it can be written eight bytes at a time. */
export class Literal {
  readonly length: number = 0;
  readonly words: Float64Array;

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    this.words = new Float64Array(Math.ceil(this.length / 8));
    Buffer.from(this.words.buffer).write(text);
  }
}

/** A growable text buffer. Each write method returns the end offset, and may overwrite 8 bytes beyond it. */
export class OutputBuffer {
  bytes: Buffer;
  view: DataView;

  constructor(capacity: number) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
    this.view = createDataView(this.bytes);
  }

  /** Ensures capacity for `byteLength` bytes at `offset`. It may replace `bytes` and `view`. */
  reserve(offset: number, byteLength: number): void {
    if (offset + byteLength <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.max(offset + byteLength, this.bytes.length * 2));
    this.bytes.copy(larger, 0, 0, offset);
    this.bytes = larger;
    this.view = createDataView(larger);
  }

  writeLiteral(offset: number, { words, length }: Literal): number {
    const { view } = this;
    for (let i = 0; i < words.length; i++) view.setFloat64(offset + i * 8, words[i], true);
    return offset + length;
  }

  copyWithin(offset: number, sourceOffset: number, length: number): void {
    const { view } = this;
    for (let i = 0; i < length; i += 4) view.setInt32(offset + i, view.getInt32(sourceOffset + i, true), true);
  }

  /** Writes a value of a BigIntVector. */
  writeBigInt(start: number, billions: number, units: number): number {
    if (billions === 0) return writeInteger(this.view, start, units);
    const offset = writeInteger(this.view, start, billions);
    const magnitude = Math.abs(units);
    this.bytes[offset] = ZERO + ((magnitude / 1e8) | 0);
    return writeEightDigits(this.view, offset + 1, magnitude % 1e8);
  }

  /** Writes a finite `value` as `String(value)`. */
  writeDouble(start: number, value: number): number {
    if (Number.isSafeInteger(value)) return writeInteger(this.view, start, value);
    const magnitude = Math.abs(value);
    const millionths = Math.round(magnitude * 1e6);
    // A decimal of up to 15 digits that parses to the same double is its shortest representation.
    if (magnitude >= 1e9 || millionths / 1e6 !== magnitude) return writeUtf8(this.bytes, start, String(value));
    let offset = start;
    if (value < 0) this.bytes[offset++] = MINUS;
    const integerPart = Math.floor(magnitude);
    const fraction = (millionths - integerPart * 1e6) | 0;
    offset = writeInteger(this.view, offset, integerPart);
    this.bytes[offset] = POINT;
    offset = writeThreeDigits(this.view, offset + 1, (fraction / 1000) | 0);
    offset = writeThreeDigits(this.view, offset, fraction % 1000);
    while (this.bytes[offset - 1] === ZERO) offset--;
    return offset;
  }
}

import type { ColumnVector } from "../columnar/column-vector.ts";
import { copyBytes, writeUtf8 } from "../columnar/utf8.ts";
import { formatDate, MS_PER_DAY } from "../types/temporal/calendar.ts";
import { ZERO } from "./ascii.ts";
import { writeThreeDigits } from "./integer-writer.ts";
import { Literal, type OutputBuffer } from "./output-buffer.ts";

const LETTER_Z = 0x5a;

/** Formats the values of one column as ISO 8601. It caches the text of the last second, since times are clustered. */
export class DateTimeWriter {
  #epochSecond = NaN;
  #epochDay = NaN;
  readonly #cachedText = new Literal("0000-00-00T00:00:00.");
  readonly #cachedBytes = Buffer.from(this.#cachedText.words.buffer);

  constructor(private readonly kind: "date" | "time" | "timestamp") {}

  writeValue(output: OutputBuffer, offset: number, { buffers }: ColumnVector, row: number): number {
    const value = buffers[0][row];
    if (this.kind === "timestamp") return this.writeTimestamp(output, offset, value, buffers[1][row]);
    if (this.kind === "time") {
      this.#updateCache(value);
      return copyBytes(this.#cachedBytes, 11, 19, output.bytes, offset);
    }
    if (value !== this.#epochDay) this.#updateCache(value * 86_400);
    return copyBytes(this.#cachedBytes, 0, 10, output.bytes, offset);
  }

  writeTimestamp(output: OutputBuffer, start: number, epochMs: number, nanoOfMs: number): number {
    const epochSecond = Math.floor(epochMs / 1000);
    if (epochSecond !== this.#epochSecond) this.#updateCache(epochSecond);
    let offset = output.writeLiteral(start, this.#cachedText);
    offset = writeThreeDigits(output.view, offset, (epochMs - epochSecond * 1000) | 0);
    if (nanoOfMs !== 0) offset = writeThreeDigits(output.view, offset, (nanoOfMs / 1000) | 0);
    if (nanoOfMs % 1000 !== 0) offset = writeThreeDigits(output.view, offset, nanoOfMs % 1000);
    output.bytes[offset] = LETTER_Z;
    return offset + 1;
  }

  #updateCache(epochSecond: number): void {
    const epochDay = Math.floor((epochSecond * 1000) / MS_PER_DAY);
    if (epochDay !== this.#epochDay) writeUtf8(this.#cachedBytes, 0, formatDate(epochDay));
    this.#epochDay = epochDay;
    this.#epochSecond = epochSecond;
    const secondOfDay = epochSecond - epochDay * 86_400;
    this.#setTwoDigits(11, (secondOfDay / 3600) | 0);
    this.#setTwoDigits(14, ((secondOfDay / 60) | 0) % 60);
    this.#setTwoDigits(17, secondOfDay % 60);
  }

  #setTwoDigits(offset: number, value: number): void {
    this.#cachedBytes[offset] = ZERO + ((value / 10) | 0);
    this.#cachedBytes[offset + 1] = ZERO + (value % 10);
  }
}

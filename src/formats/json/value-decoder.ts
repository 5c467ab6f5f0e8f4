// The fast paths that write a JSON token to its column without creating a string. If one returns false, the caller
// falls back to the type's parser, which accepts the rarer formats and reports invalid values.
import type { TextVector } from "../../columnar/text-vector.ts";
import { fitsDecimalType } from "../../types/numeric-types.ts";
import * as ascii from "../ascii.ts";
import type { ColumnBuilder } from "../column-builder.ts";
import { parseDigits, parseDouble } from "../double-parser.ts";
import { type JsonTokenizer, LETTER_U, parseHex4, UNESCAPED_BYTES } from "./tokenizer.ts";

const { BACKSLASH, MINUS, POINT, ZERO } = ascii;

/** Writes the number that `tokenizer` skipped last. */
export function tryWriteNumber(tokenizer: JsonTokenizer, start: number, end: number, column: ColumnBuilder): boolean {
  const { bytes, integerPartEnd } = tokenizer;
  const row = column.batch.rowCount;
  const sign = bytes[start] === MINUS ? -1 : 1;
  const digitsStart = sign < 0 ? start + 1 : start;
  switch (column.kind) {
    case "float":
      return column.tryWriteFloat(sign * parseDouble(bytes, digitsStart, end));
    case "integer": {
      if (integerPartEnd !== end) return false;
      const unitsStart = column.spec.isBigInt ? Math.max(digitsStart, end - 9) : digitsStart;
      const billions = parseDigits(bytes, digitsStart, unitsStart);
      const units = parseDigits(bytes, unitsStart, end);
      column.ints[row] = sign * units;
      if (!column.spec.isBigInt) return units <= column.maxInt;
      column.floats[row] = sign * billions;
      return billions < 9_223_372_036;
    }
    case "timestamp":
      return sign > 0 && integerPartEnd === end && column.tryWriteUnsigned(parseDigits(bytes, start, end));
    case "decimal": {
      if (integerPartEnd !== end && tokenizer.hasExponent) return false;
      let trimmedEnd = end;
      while (trimmedEnd > integerPartEnd && (bytes[trimmedEnd - 1] === ZERO || bytes[trimmedEnd - 1] === POINT))
        trimmedEnd--;
      const integerDigits = bytes[digitsStart] === ZERO ? 0 : integerPartEnd - digitsStart;
      const fractionDigits = Math.max(0, trimmedEnd - integerPartEnd - 1);
      const isZero = integerDigits + fractionDigits === 0;
      (column.vector as TextVector).setBytes(row, bytes, isZero ? digitsStart : start, trimmedEnd);
      return fitsDecimalType(column.spec.field.type, integerDigits, fractionDigits);
    }
    default:
      return false;
  }
}

/** Writes the string that `tokenizer` skipped last. The range excludes its quotes. */
export function tryWriteString(tokenizer: JsonTokenizer, start: number, end: number, column: ColumnBuilder): boolean {
  const { bytes } = tokenizer;
  if (column.kind === "timestamp") return column.tryWriteIsoTimestamp(bytes, start, end);
  if (column.kind !== "text") return false;
  const vector = column.vector as TextVector;
  const row = column.batch.rowCount;
  if (!tokenizer.hasEscapes) vector.setBytes(row, bytes, start, end);
  else if (!tryWriteUnescaped(bytes, start, end, vector, row)) return false;
  return end - start <= column.spec.upperBound || countCodePoints(vector, row) <= column.spec.upperBound;
}

function countCodePoints(vector: TextVector, row: number): number {
  const { bytes } = vector;
  const end = vector.getStartOffset(row + 1);
  let count = 0;
  for (let i = vector.getStartOffset(row); i < end; i++) count += +((bytes[i] & 0xc0) !== 0x80);
  return count;
}

/** Returns false if the string has a lone surrogate. */
function tryWriteUnescaped(source: Buffer, start: number, end: number, vector: TextVector, row: number): boolean {
  let offset = vector.reserveBytes(row, end - start);
  const { bytes } = vector;
  for (let i = start; i < end;) {
    const byte = source[i++];
    if (byte !== BACKSLASH) bytes[offset++] = byte;
    else if (source[i] !== LETTER_U) bytes[offset++] = UNESCAPED_BYTES[source[i++]];
    else {
      let codePoint = parseHex4(source, i + 1);
      i += 5;
      if (codePoint >= 0xd800 && codePoint < 0xe000) {
        const lowSurrogate = source[i] === BACKSLASH && source[i + 1] === LETTER_U ? parseHex4(source, i + 2) : 0;
        if (codePoint >= 0xdc00 || lowSurrogate < 0xdc00 || lowSurrogate >= 0xe000) return false;
        codePoint = 0x10000 + ((codePoint - 0xd800) << 10) + (lowSurrogate - 0xdc00);
        i += 6;
      }
      offset = writeCodePoint(bytes, offset, codePoint);
    }
  }
  vector.buffers[0][row] = offset;
  return true;
}

function writeCodePoint(bytes: Buffer, offset: number, codePoint: number): number {
  const extraBytes = codePoint < 0x80 ? 0 : codePoint < 0x800 ? 1 : codePoint < 0x10000 ? 2 : 3;
  bytes[offset] = extraBytes === 0 ? codePoint : (0xff80 >> extraBytes) | (codePoint >> (6 * extraBytes));
  for (let i = 1; i <= extraBytes; i++) bytes[offset + i] = 0x80 | ((codePoint >> (6 * (extraBytes - i))) & 0x3f);
  return offset + extraBytes + 1;
}

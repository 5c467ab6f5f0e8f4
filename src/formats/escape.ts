// Writes UTF-8 text as a JSON string or a CSV field. The target needs `MAX_ESCAPE_FACTOR` times the length, plus 3 bytes.
import { decodeUtf8, writeUtf8 } from "../columnar/utf8.ts";
import { isNumberText } from "../types/number-text.ts";
import { BACKSLASH, createByteSet, MINUS, QUOTE, SPACE } from "./ascii.ts";

/** A control character expands to six bytes, as in `\u0000`. */
export const MAX_ESCAPE_FACTOR = 6;

const APOSTROPHE = 0x27;
const JSON_ESCAPES = Array.from({ length: BACKSLASH + 1 }, (_, code) =>
  JSON.stringify(String.fromCharCode(code)).slice(1, -1),
);
const STARTS_FORMULA = createByteSet("=+-@\t\r");
/** In many locales, spreadsheets also split fields at semicolons or tabs. */
const NEEDS_QUOTES = createByteSet('",;\t\r\n');

export function writeJsonString(source: Buffer, start: number, end: number, target: Buffer, offset: number): number {
  let position = offset;
  target[position++] = QUOTE;
  for (let i = start; i < end; i++) {
    const byte = source[i];
    if (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) target[position++] = byte;
    else position = writeUtf8(target, position, JSON_ESCAPES[byte]);
  }
  target[position] = QUOTE;
  return position + 1;
}

/** Quotes empty text to distinguish it from NULL, and prefixes `'` to text that a spreadsheet would run as a formula. */
export function writeCsvField(source: Buffer, start: number, end: number, target: Buffer, offset: number): number {
  let specialOffset = start;
  while (specialOffset < end && NEEDS_QUOTES[source[specialOffset]] === 0) specialOffset++;
  const isQuoted = specialOffset < end || start === end;
  let position = offset;
  if (isQuoted) target[position++] = QUOTE;
  if (isFormula(source, start, end)) target[position++] = APOSTROPHE;
  for (let i = start; i < end; i++) {
    const byte = source[i];
    target[position++] = byte;
    if (byte === QUOTE) target[position++] = QUOTE;
  }
  if (isQuoted) target[position++] = QUOTE;
  return position;
}

function isFormula(source: Buffer, start: number, end: number): boolean {
  let i = start;
  while (i < end && source[i] === SPACE) i++;
  if (i === end || STARTS_FORMULA[source[i]] === 0) return false;
  return source[i] !== MINUS || !isNumberText(decodeUtf8(source, i, end));
}

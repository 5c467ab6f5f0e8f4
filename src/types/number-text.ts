// Validates and normalizes the text of numbers, without rounding.
import { quoteText, ValueError } from "./value-error.ts";

/** In characters. The exact decimal expansion of any double is shorter. */
export const MAX_NUMBER_LENGTH = 1100;

const NUMBER_PATTERN = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NORMALIZED_PATTERN = /^(?:-?[1-9]\d{0,40}|0|-?(?:0|[1-9]\d{0,40})\.\d{0,40}[1-9])$/;

export function isNumberText(text: string): boolean {
  return text.length <= MAX_NUMBER_LENGTH && NUMBER_PATTERN.test(text);
}

export function createNotANumberError(text: string): ValueError {
  const cause = text.length > MAX_NUMBER_LENGTH ? `is over ${MAX_NUMBER_LENGTH} characters long` : "is not a number";
  return new ValueError(`${quoteText(text)} ${cause}.`);
}

/** Returns `text` times 10 ** `powerOfTen`, with no exponent, no redundant zeros and no sign on zero. */
export function normalizeDecimalText(text: string, powerOfTen = 0): string {
  if (powerOfTen === 0 && NORMALIZED_PATTERN.test(text)) return text;
  const match = text.length <= MAX_NUMBER_LENGTH ? NUMBER_PATTERN.exec(text.trim()) : null;
  if (match === null) throw createNotANumberError(text);
  const [, sign, integerPart, fraction = "", exponent = 0] = match;
  const allDigits = integerPart + fraction;
  const start = allDigits.search(/[1-9]/);
  if (start < 0) return "0";
  let end = allDigits.length;
  while (allDigits[end - 1] === "0") end--;
  const digits = allDigits.slice(start, end);
  const pointIndex = integerPart.length - start + Number(exponent) + powerOfTen;
  if (Math.abs(pointIndex) > 400) throw new ValueError(`${quoteText(text)} is out of range.`, true);
  const minus = sign === "-" ? "-" : "";
  if (pointIndex <= 0) return `${minus}0.${"0".repeat(-pointIndex)}${digits}`;
  if (pointIndex >= digits.length) return minus + digits.padEnd(pointIndex, "0");
  return `${minus}${digits.slice(0, pointIndex)}.${digits.slice(pointIndex)}`;
}

/** The fast path for up to 15 characters of digits with an optional minus sign. Returns NaN for any other text. */
export function parseShortInteger(text: string): number {
  const { length } = text;
  const start = length > 1 && text.charCodeAt(0) === 0x2d ? 1 : 0;
  if (length === 0 || length > 15) return NaN;
  let value = 0;
  for (let i = start; i < length; i++) {
    const digit = text.charCodeAt(i) - 0x30;
    if (digit < 0 || digit > 9) return NaN;
    value = value * 10 + digit;
  }
  return start === 1 ? 0 - value : value;
}

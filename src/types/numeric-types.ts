import { Decimal, MAX_DECIMAL_DIGITS } from "./decimal.ts";
import { createNotANumberError, isNumberText, normalizeDecimalText, parseShortInteger } from "./number-text.ts";
import { createMismatchError, formatType, type TypeDefinition, unboxValue } from "./type-definition.ts";
import type { SqlType, Value } from "./value.ts";
import { abbreviateValue, quoteText, ValueError } from "./value-error.ts";

/** Returns the canonical representation of `value`: a number if it is a safe integer. */
export function normalizeInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function defineIntegerType(bits: 8 | 16 | 32 | 64): TypeDefinition {
  const isBigInt = bits === 64;
  const [min, max] = [-(1n << BigInt(bits - 1)), (1n << BigInt(bits - 1)) - 1n].map(normalizeInteger);
  const [minNumber, maxNumber] = [Number(min), Number(max)];
  const checkRange = (value: number | bigint, type: SqlType): Value => {
    if (typeof value === "number" ? value >= minNumber && value <= maxNumber : value >= min && value <= max)
      return value;
    throw new ValueError(`${abbreviateValue(value)} is out of range for ${type.name} (${min} to ${max}).`);
  };
  return {
    kind: "integer",
    range: [min, max],
    createParser: (type) => (text) => {
      const shortValue = parseShortInteger(text);
      if (!Number.isNaN(shortValue)) return checkRange(shortValue, type);
      const digits = normalizeDecimalText(text);
      if (digits.includes(".")) throw new ValueError(`${type.name} requires an integer, not ${quoteText(text)}.`);
      return checkRange(normalizeInteger(BigInt(digits)), type);
    },
    toUserValue: isBigInt ? (value) => BigInt(value as number) : undefined,
    createVerifier: (type) => (userValue) => {
      const value = unboxValue(userValue);
      if (Number.isSafeInteger(value)) return checkRange((value as number) + 0, type);
      if (isBigInt && typeof value === "bigint") return checkRange(normalizeInteger(value), type);
      throw createMismatchError(userValue, type, isBigInt ? "a bigint or a safe integer" : "an integer number");
    },
  };
}

export function defineFloatType(bits: 32 | 64): TypeDefinition {
  const round = bits === 32 ? Math.fround : (value: number) => value;
  return {
    kind: "float",
    createParser: (type) => (input) => {
      const text = input.trim();
      if (isNumberText(text)) {
        const value = round(Number(text));
        if (!Number.isFinite(value)) throw new ValueError(`${quoteText(text)} is out of range for ${type.name}.`);
        // Adding zero converts −0 to 0.
        return value + 0;
      }
      if (/^[+-]?inf(?:inity)?$/i.test(text)) return text[0] === "-" ? -Infinity : Infinity;
      if (/^nan$/i.test(text)) return NaN;
      throw createNotANumberError(text);
    },
    format: bits === 32 ? (value) => String(toShortestReal(value as number)) : undefined,
    createVerifier: (type) => (userValue) => {
      const value = unboxValue(userValue);
      if (typeof value !== "number") throw createMismatchError(userValue, type, "a number");
      return round(value) + 0;
    },
  };
}

/** Returns the number with the fewest digits that rounds to the 32-bit float `value`: 0.1, not 0.10000000149011612. */
export function toShortestReal(value: number): number {
  // Arithmetic is several times faster than toPrecision, and these powers of ten are exact.
  for (let scale = 1; scale < 1e15 && Math.abs(value) < 1e7; scale *= 10) {
    const candidate = Math.round(value * scale) / scale;
    if (Math.fround(candidate) === value) return candidate;
  }
  for (let precision = 6; precision < 9; precision++) {
    const candidate = Number(value.toPrecision(precision));
    if (Math.fround(candidate) === value) return candidate;
  }
  return Number(value.toPrecision(9));
}

export function fitsDecimalType(type: SqlType, integerDigits: number, fractionDigits: number): boolean {
  const { size = MAX_DECIMAL_DIGITS, scale } = type;
  if (scale === undefined) return integerDigits + fractionDigits <= size;
  return integerDigits <= size - scale && fractionDigits <= scale;
}

function parseDecimal(text: string, type: SqlType): string {
  const value = normalizeDecimalText(text);
  const signLength = value[0] === "-" ? 1 : 0;
  const pointIndex = value.indexOf(".");
  const integerDigits = value[signLength] === "0" ? 0 : (pointIndex < 0 ? value.length : pointIndex) - signLength;
  // Without a declared precision, a fraction's leading zeros do not count, so that any 38-digit quotient fits.
  const fractionStart = type.size === undefined && integerDigits === 0 ? value.search(/[1-9]/) : pointIndex + 1;
  if (fitsDecimalType(type, integerDigits, pointIndex < 0 ? 0 : value.length - fractionStart)) return value;
  throw new ValueError(`${quoteText(text)} has more digits than ${formatType(type)} allows.`, true);
}

function compareDecimals(a: string, b: string): number {
  if (a === b) return 0;
  const isNegative = a[0] === "-";
  if (isNegative !== (b[0] === "-")) return isNegative ? -1 : 1;
  const order = getIntegerPartLength(a) - getIntegerPartLength(b) || (a < b ? -1 : 1);
  return isNegative ? -order : order;
}

function getIntegerPartLength(decimal: string): number {
  const pointIndex = decimal.indexOf(".");
  return pointIndex < 0 ? decimal.length : pointIndex;
}

export const DECIMAL_TYPE: TypeDefinition = {
  kind: "decimal",
  aliases: ["DEC", "NUMERIC"],
  sizeRange: [1, MAX_DECIMAL_DIGITS],
  compare: compareDecimals,
  createParser: (type) => (text) => parseDecimal(text, type),
  toUserValue: (value) => new Decimal(value as string),
  createVerifier: (type) => (userValue) => {
    const value = unboxValue(userValue);
    if (Decimal.isDecimal(value)) return parseDecimal(value.toExponential(), type);
    if (["string", "number", "bigint"].includes(typeof value)) return parseDecimal(String(value), type);
    throw createMismatchError(userValue, type, "a Decimal, a decimal string, a finite number or a bigint");
  },
};

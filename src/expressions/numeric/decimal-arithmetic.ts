// DECIMAL arithmetic. Most values are a safe integer over a power of ten: several times faster than decimal.js.
import { MAX_DECIMAL_DIGITS } from "../../types/decimal.ts";
import type { Fraction, Integer } from "./fraction.ts";
import * as fractions from "./fraction.ts";
import { addIntegers, DIGIT_0, getPowerOfTen, isZero, MINUS, multiplyIntegers, POINT, toFraction } from "./fraction.ts";

/** Without a limit, repeated multiplication would add digits indefinitely. */
const MAX_EXACT_DIGITS = 1000;

/**
 * Whether a non-integer is rounded away from zero. `halfComparison` has the sign of its fractional part minus one half,
 * and `truncated` is the absolute value of its integer part.
 */
export type RoundingMode = (isNegative: boolean, halfComparison: Integer, truncated: Integer) => boolean;

export const DOWN: RoundingMode = () => false;
export const FLOOR: RoundingMode = (isNegative) => isNegative;
export const CEILING: RoundingMode = (isNegative) => !isNegative;
export const HALF_UP: RoundingMode = (_, halfComparison) => halfComparison >= 0;
const HALF_EVEN: RoundingMode = (_, halfComparison, truncated) =>
  isZero(halfComparison) ? !isZero(fractions.getIntegerRemainder(truncated, 2)) : halfComparison > 0;

const abs = (integer: Integer): Integer => (integer < 0 ? -integer : integer);

/** For a `number`, a loop is faster than converting it to a string. */
function countDigits(magnitude: Integer): number {
  if (typeof magnitude === "bigint") return String(magnitude).length;
  let count = 1;
  for (let limit = 10; limit <= magnitude; limit *= 10) count++;
  return count;
}

/** Returns `unscaled` / 10^`scale` as a DECIMAL. */
function formatScaled(unscaled: Integer, scale: number): string {
  if (isZero(unscaled)) return "0";
  if (scale <= 0) return String(unscaled) + "0".repeat(-scale);
  let digits = String(abs(unscaled));
  if (digits.length <= scale) digits = digits.padStart(scale + 1, "0");
  const point = digits.length - scale;
  let end = digits.length;
  while (end > point && digits[end - 1] === "0") end--;
  return (unscaled < 0 ? "-" : "") + digits.slice(0, point) + (end > point ? `.${digits.slice(point, end)}` : "");
}

/** The denominator of `x` must be a power of ten. */
export function toDecimal(x: Fraction): string {
  const text = formatScaled(x.numerator, countDigits(x.denominator) - 1);
  return text.length > MAX_EXACT_DIGITS ? roundToPrecision(x, MAX_EXACT_DIGITS) : text;
}

/** Returns |`x`| × 10^`exponent`. */
function scaleMagnitude({ numerator, denominator }: Fraction, exponent: number): Fraction {
  return exponent < 0
    ? { numerator: abs(numerator), denominator: multiplyIntegers(denominator, getPowerOfTen(-exponent)) }
    : { numerator: multiplyIntegers(abs(numerator), getPowerOfTen(exponent)), denominator };
}

/** Rounds `x` to `scale` digits after the point. A negative `scale` rounds before the point. */
export function roundToScale(x: Fraction, scale: number, roundsAway: RoundingMode): string {
  const isNegative = x.numerator < 0;
  const { numerator, denominator } = scaleMagnitude(x, scale);
  const truncated = fractions.divideIntegers(numerator, denominator);
  const rest = fractions.getIntegerRemainder(numerator, denominator);
  const isAway = !isZero(rest) && roundsAway(isNegative, addIntegers(addIntegers(rest, rest), -denominator), truncated);
  const unscaled = isAway ? addIntegers(truncated, 1) : truncated;
  return formatScaled(isNegative ? -unscaled : unscaled, scale);
}

/** Rounds `x` half-even to `precision` significant digits. */
export function roundToPrecision(x: Fraction, precision = MAX_DECIMAL_DIGITS): string {
  const { numerator, denominator } = x;
  const exponent = countDigits(abs(numerator)) - countDigits(denominator);
  const significand = scaleMagnitude(x, -exponent);
  const scale = precision - exponent - (significand.numerator >= significand.denominator ? 1 : 0);
  const isSmall = typeof numerator === "number" && typeof denominator === "number" && denominator < MAX_SMALL_DIVISOR;
  return isSmall ? divideSmall(numerator, denominator, scale) : roundToScale(x, scale, HALF_EVEN);
}

/** Each step of long division depends on the previous one, so several digits per step are faster than one. */
const DIGITS_PER_STEP = 5;
/** Below this, a step stays within the safe integers, and no run of nines is long enough to carry over the point. */
const MAX_SMALL_DIVISOR = Number.MAX_SAFE_INTEGER / 10 ** DIGITS_PER_STEP;
const digitBuffer = Buffer.alloc(2 * MAX_EXACT_DIGITS);

/**
 * Long division, rounded half-even to a `scale` of 15 or more.
 * It is twice as fast as bigint division, and allocates one string instead of five.
 */
function divideSmall(dividend: number, divisor: number, scale: number): string {
  const integerPart = Math.trunc(Math.abs(dividend) / divisor);
  let remainder = Math.abs(dividend) - integerPart * divisor;
  if (remainder === 0) return String(dividend / divisor);
  const integerDigits = String(integerPart);
  let end = 0;
  if (dividend < 0) digitBuffer[end++] = MINUS;
  for (let i = 0; i < integerDigits.length; i++) digitBuffer[end++] = integerDigits.charCodeAt(i);
  digitBuffer[end++] = POINT;
  for (const maxEnd = end + scale; end < maxEnd && remainder !== 0;) {
    const count = Math.min(DIGITS_PER_STEP, maxEnd - end);
    remainder *= getPowerOfTen(count) as number;
    // `| 0` lets V8 use integer division by ten.
    let digits = (remainder / divisor) | 0;
    remainder -= digits * divisor;
    for (let i = count - 1; i >= 0; i--, digits = (digits / 10) | 0) digitBuffer[end + i] = DIGIT_0 + (digits % 10);
    end += count;
  }
  const isAway = HALF_EVEN(dividend < 0, 2 * remainder - divisor, digitBuffer[end - 1] - DIGIT_0);
  // Remove trailing zeros, or trailing nines that the carry turns into zeros.
  while (digitBuffer[end - 1] === DIGIT_0 + (isAway ? 9 : 0)) end--;
  if (isAway) digitBuffer[end - 1]++;
  return digitBuffer.toString("latin1", 0, end);
}

export const add = (a: string, b: string): string => toDecimal(fractions.add(toFraction(a), toFraction(b)));
export const subtract = (a: string, b: string): string => toDecimal(fractions.subtract(toFraction(a), toFraction(b)));
export const multiply = (a: string, b: string): string => toDecimal(fractions.multiply(toFraction(a), toFraction(b)));
export const negate = (a: string): string => (a === "0" ? a : a[0] === "-" ? a.slice(1) : `-${a}`);

export function divide(a: string, b: string): string | null {
  return b === "0" ? null : roundToPrecision(fractions.divide(toFraction(a), toFraction(b)));
}

export function getRemainder(a: string, b: string): string | null {
  if (b === "0") return null;
  const [x, y] = [toFraction(a), toFraction(b)];
  const dividend = multiplyIntegers(x.numerator, y.denominator);
  const numerator = fractions.getIntegerRemainder(dividend, multiplyIntegers(y.numerator, x.denominator));
  return toDecimal({ numerator, denominator: multiplyIntegers(x.denominator, y.denominator) });
}

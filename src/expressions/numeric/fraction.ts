// Exact rational arithmetic on the values of every numeric CQL type.
import type { Value } from "../../types/value.ts";

/** An integer of any size. A `number` is always a safe integer, and is much faster than a `bigint`. */
export type Integer = number | bigint;

/** A rational number that is not necessarily reduced. `denominator` is positive. */
export type Fraction = Readonly<{ numerator: Integer; denominator: Integer }>;

export const ZERO: Fraction = { numerator: 0, denominator: 1 };
export const [MINUS, POINT, DIGIT_0] = Buffer.from("-.0");

/** An integer with this many digits is always a safe integer. */
export const SAFE_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: 80 }, (_, exponent) => parseInteger("1".padEnd(exponent + 1, "0")));
/** The powers of 2³², up to the denominator of the smallest float. */
const WORD_POWERS = Array.from({ length: 35 }, (_, exponent) => 1n << BigInt(32 * exponent));

const toBigInt = (integer: Integer): bigint => (typeof integer === "bigint" ? integer : BigInt(integer));
export const isZero = (integer: Integer): boolean => integer === 0 || integer === 0n;
export const getPowerOfTen = (exponent: number): Integer => POWERS_OF_TEN[exponent] ?? 10n ** BigInt(exponent);
export const fromInteger = (numerator: Integer): Fraction => ({ numerator, denominator: 1 });
export const getSign = (x: Fraction): number => Math.sign(Number(x.numerator));

export function addIntegers(a: Integer, b: Integer): Integer {
  const isSafe = typeof a === "number" && typeof b === "number" && Math.abs(a + b) <= Number.MAX_SAFE_INTEGER;
  return isSafe ? a + b : toBigInt(a) + toBigInt(b);
}

export function multiplyIntegers(a: Integer, b: Integer): Integer {
  if (a === 1) return b;
  const isSafe = typeof a === "number" && typeof b === "number" && Math.abs(a * b) <= Number.MAX_SAFE_INTEGER;
  return isSafe ? a * b : toBigInt(a) * toBigInt(b);
}

/** Truncates toward zero. */
export function divideIntegers(a: Integer, b: Integer): Integer {
  return typeof a === "number" && typeof b === "number" ? Math.trunc(a / b) : toBigInt(a) / toBigInt(b);
}

/** The result has the sign of `a`. */
export function getIntegerRemainder(a: Integer, b: Integer): Integer {
  if (typeof b === "bigint") return toBigInt(a) % b;
  return typeof a === "number" ? a % b : Number(a % BigInt(b));
}

export function parseInteger(digits: string): Integer {
  return digits.length <= SAFE_DIGITS ? Number(digits) : BigInt(digits);
}

/** `value` must be an integer, a finite float or a DECIMAL. */
export function toFraction(value: Value): Fraction {
  if (typeof value === "string") return parseDecimal(value);
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return fromInteger(value as Integer);
  let scaled = value as number;
  let wordCount = 0;
  for (; !Number.isInteger(scaled); scaled *= 2 ** 32) wordCount++;
  return { numerator: BigInt(scaled), denominator: WORD_POWERS[wordCount] };
}

function parseDecimal(text: string): Fraction {
  let unscaled = 0;
  let scale = 0;
  for (let i = 0; i < text.length; i++) {
    const charCode = text.charCodeAt(i);
    if (charCode === POINT) scale = text.length - i - 1;
    else if (charCode !== MINUS) unscaled = unscaled * 10 + (charCode - DIGIT_0);
  }
  const denominator = getPowerOfTen(scale);
  if (unscaled > Number.MAX_SAFE_INTEGER) return { numerator: BigInt(text.replace(".", "")), denominator };
  return { numerator: text.charCodeAt(0) === MINUS ? -unscaled : unscaled, denominator };
}

/** The denominator grows only if neither divides the other, so it stays small in a long sum of floats or DECIMALs. */
export function add(x: Fraction, y: Fraction): Fraction {
  const { numerator, denominator } = x;
  if (denominator === y.denominator) return { numerator: addIntegers(numerator, y.numerator), denominator };
  if (denominator < y.denominator) return add(y, x);
  if (isZero(getIntegerRemainder(denominator, y.denominator))) {
    const scaled = multiplyIntegers(y.numerator, divideIntegers(denominator, y.denominator));
    return { numerator: addIntegers(numerator, scaled), denominator };
  }
  const crossSum = addIntegers(multiplyIntegers(numerator, y.denominator), multiplyIntegers(y.numerator, denominator));
  return { numerator: crossSum, denominator: multiplyIntegers(denominator, y.denominator) };
}

export function subtract(x: Fraction, y: Fraction): Fraction {
  return add(x, { numerator: -y.numerator, denominator: y.denominator });
}

export function multiply(x: Fraction, y: Fraction): Fraction {
  const numerator = multiplyIntegers(x.numerator, y.numerator);
  return { numerator, denominator: multiplyIntegers(x.denominator, y.denominator) };
}

/** The divisor must not be zero. */
export function divide(x: Fraction, { numerator, denominator }: Fraction): Fraction {
  if (numerator < 0) return multiply(x, { numerator: -denominator, denominator: -numerator });
  return multiply(x, { numerator: denominator, denominator: numerator });
}

export function toNearestFloat(x: Fraction): number {
  const numerator = Number(x.numerator);
  const denominator = Number(x.denominator);
  if (numerator === 0) return 0;
  if (Number.isSafeInteger(numerator) && Number.isSafeInteger(denominator)) return numerator / denominator;
  if (numerator < 0) return -toNearestFloat({ numerator: -x.numerator, denominator: x.denominator });
  // Divide to about 64 bits. The last is a sticky bit that records any remainder, so that `Number` rounds correctly.
  const shift = 64 + estimateBitLength(x.denominator, denominator) - estimateBitLength(x.numerator, numerator);
  const dividend = shift > 0 ? toBigInt(x.numerator) << BigInt(shift) : toBigInt(x.numerator);
  const divisor = shift > 0 ? toBigInt(x.denominator) : toBigInt(x.denominator) << BigInt(-shift);
  const quotient = dividend / divisor;
  const significand = Number(quotient * divisor === dividend ? quotient : quotient | 1n);
  // Scale in two steps, because 2 ** -shift may be outside the range of a float.
  const halfShift = shift >> 1;
  return significand * 2 ** -halfShift * 2 ** (halfShift - shift);
}

/** Accurate to within four bits. `integer` must be positive. */
function estimateBitLength(integer: Integer, nearestFloat: number): number {
  return nearestFloat < Infinity ? Math.ceil(Math.log2(nearestFloat)) : integer.toString(16).length * 4;
}

const MIN_NORMAL_FLOAT = 2 ** -1022;
const ROOT_SCALE = 2 ** 512;
const SQUARE_SCALE = fromInteger(BigInt(ROOT_SCALE) ** 2n);

/** `x` must not be negative. It is scaled first if it is outside the range of normal floats, as its root may not be. */
export function sqrt(x: Fraction): number {
  const square = toNearestFloat(x);
  if (square === Infinity) return sqrt(divide(x, SQUARE_SCALE)) * ROOT_SCALE;
  if (square < MIN_NORMAL_FLOAT && !isZero(x.numerator)) return sqrt(multiply(x, SQUARE_SCALE)) / ROOT_SCALE;
  return Math.sqrt(square);
}

// Double-double arithmetic (about 100 bits) with an error bound. It almost always determines the float nearest to the
// exact result, in a tenth of the time of fractions. A function returns NaN if the bound is too large to decide.

/**
 * A number within `error` of `high + low`, where `low` is at most half an ulp of `high`.
 * Do not retain one: the array is reused when RESULT_POOL wraps around.
 */
export type DoubleDouble = readonly [high: number, low: number, error: number];

/** Conservative bounds on the relative error of a few roundings of a double, and of a double-double. */
const DOUBLE_ERROR = 2 ** -50;
const DOUBLE_DOUBLE_ERROR = 2 ** -100;
/** A bound on the absolute error of an underflow. */
const UNDERFLOW_ERROR = 1e-300;

/** Whether sums of such floats cannot overflow, and the rounding error of a product of this size is itself a float. */
export function isInSafeRange(x: number): boolean {
  return Math.abs(x) > 1e-250 && Math.abs(x) < 1e290;
}

/** Knuth's TwoSum: the error of rounding `a + b` to `sum`. Passing `sum` keeps it short enough for V8 to inline. */
export function getSumError(a: number, b: number, sum: number): number {
  const roundedB = sum - a;
  return a - (sum - roundedB) + (b - roundedB);
}

/** Dekker's split: the upper 26 bits of `x`, so that products of halves are exact. */
function getUpperHalf(x: number): number {
  const scaled = x * 134_217_729;
  return scaled - (scaled - x);
}

/** Dekker's TwoProduct: the rounding error of `a * b`, or NaN if a float cannot represent it. */
export function getProductError(a: number, b: number): number {
  if (!isInSafeRange(a * b)) return a === 0 || b === 0 ? 0 : Number.NaN;
  const aHigh = getUpperHalf(a);
  const bHigh = getUpperHalf(b);
  return aHigh * bHigh - a * b + aHigh * (b - bHigh) + (a - aHigh) * bHigh + (a - aHigh) * (b - bHigh);
}

// Allocating results would take a third of a statistic's time. No statistic has 64 intermediate results.
// The initial NaN makes V8 store unboxed doubles.
const RESULT_POOL = Array.from({ length: 64 }, (): [number, number, number] => [Number.NaN, 0, 0]);
let poolIndex = 0;

export function createDoubleDouble(high: number, low: number, error: number): DoubleDouble {
  poolIndex = (poolIndex + 1) % RESULT_POOL.length;
  const result = RESULT_POOL[poolIndex];
  result[0] = high + low;
  result[1] = getSumError(high, low, high + low);
  result[2] = error;
  return result;
}

/** Returns `n * xy − x * y`, which is faster as one operation than as three. */
export function subtractProducts(n: number, x: DoubleDouble, y: DoubleDouble, xy: DoubleDouble): DoubleDouble {
  const left = n * xy[0];
  const right = x[0] * y[0];
  const leftLow = getProductError(n, xy[0]) + n * xy[1];
  const rightLow = getProductError(x[0], y[0]) + (x[0] * y[1] + x[1] * y[0]);
  const inputError = n * xy[2] + (Math.abs(x[0]) + x[2]) * y[2] + Math.abs(y[0]) * x[2];
  const error = inputError + DOUBLE_DOUBLE_ERROR * (Math.abs(left) + Math.abs(right)) + UNDERFLOW_ERROR;
  return createDoubleDouble(left - right, getSumError(left, -right, left - right) + (leftLow - rightLow), error);
}

export function multiply(a: DoubleDouble, b: DoubleDouble): DoubleDouble {
  const high = a[0] * b[0];
  const isExact = a[1] === 0 && b[1] === 0 && a[2] + b[2] === 0;
  const inputError = (Math.abs(a[0]) + a[2]) * b[2] + Math.abs(b[0]) * a[2];
  const error = isExact ? 0 : inputError + DOUBLE_DOUBLE_ERROR * Math.abs(high) + UNDERFLOW_ERROR;
  return createDoubleDouble(high, getProductError(a[0], b[0]) + (a[0] * b[1] + a[1] * b[0]), error);
}

export function divide(a: DoubleDouble, b: DoubleDouble): DoubleDouble {
  if (!(b[2] < Math.abs(b[0]) / 4)) return createDoubleDouble(Number.NaN, 0, 0);
  if (getSign(a) === 0) return a;
  const high = a[0] / b[0];
  const remainder = a[0] - high * b[0] - getProductError(high, b[0]) + (a[1] - high * b[1]);
  const inputError = (2 * (a[2] + Math.abs(high) * b[2])) / Math.abs(b[0]);
  const error = inputError + DOUBLE_DOUBLE_ERROR * Math.abs(high) + UNDERFLOW_ERROR;
  return createDoubleDouble(high, remainder / b[0], error);
}

export function toNearestFloat(a: DoubleDouble): number {
  const margin = 2 * a[2] + DOUBLE_ERROR * Math.abs(a[1]);
  return a[0] + (a[1] - margin) === a[0] + (a[1] + margin) ? a[0] + 0 : Number.NaN;
}

export const fromInteger = (integer: number): DoubleDouble => createDoubleDouble(integer, 0, 0);
export const getSign = (a: DoubleDouble): number => (Math.abs(a[0]) >= 2 * a[2] ? Math.sign(a[0]) : Number.NaN);
export const sqrt = (a: DoubleDouble): number => Math.sqrt(toNearestFloat(a));

// The definition of each aggregate, computed from all of a group's values in exact arithmetic.
import { Decimal } from "decimal.js";
import { EvaluationError } from "../../../src/common/errors.ts";
import type { AggregateCall } from "../../../src/expressions/expression.ts";
import { getComparator, getTypeKind } from "../../../src/types/sql-types.ts";
import type { Value } from "../../../src/types/value.ts";

const ExactDecimal = Decimal.clone({ precision: 500 });
const SqlDecimal = Decimal.clone({ precision: 38, rounding: Decimal.ROUND_HALF_EVEN });
const sumBigInts = (terms: bigint[]) => terms.reduce((a, b) => a + b, 0n);
const isNonFinite = (value: Value) => typeof value === "number" && !Number.isFinite(value);

/** Returns the numerators of `values` over a common denominator, and that denominator. */
function toCommonDenominator(values: Value[]): [bigint[], bigint] {
  const ratios = values.map((value) => {
    if (typeof value === "string") return [BigInt(new ExactDecimal(value).times(1e40).toFixed()), 10n ** 40n];
    let [x, doublings] = [value as number, 0n];
    for (; typeof x === "number" && !Number.isInteger(x); x *= 2) doublings++;
    return [BigInt(x), 2n ** doublings];
  });
  const commonDenominator = ratios.reduce(
    (common, [, denominator]) => (common % denominator === 0n ? common : denominator),
    1n,
  );
  return [ratios.map(([numerator, denominator]) => numerator * (commonDenominator / denominator)), commonDenominator];
}

function divideToFloat(numerator: bigint, denominator: bigint) {
  const digitCount = 40 + 4 * String(denominator).length;
  return Number(`${(numerator * 10n ** BigInt(digitCount)) / denominator}e-${digitCount}`);
}

/** Scales the fraction by a power of four to near 1, where a float can represent it. */
function computeRoot(numerator: bigint, denominator: bigint) {
  const exponent = (numerator.toString(2).length - denominator.toString(2).length) >> 1;
  const scaled =
    exponent > 0
      ? divideToFloat(numerator, denominator << BigInt(2 * exponent))
      : divideToFloat(numerator << BigInt(-2 * exponent), denominator);
  return Math.sqrt(scaled) * 2 ** (exponent >> 1) * 2 ** (exponent - (exponent >> 1));
}

/** Σ(x − mean x)(y − mean y), as a fraction. */
function computeCoDeviation(first: Value[], second: Value[]) {
  const [[xs, xDenominator], [ys, yDenominator], n] = [
    toCommonDenominator(first),
    toCommonDenominator(second),
    BigInt(first.length),
  ];
  return [
    sumBigInts(xs.map((x, i) => (n * x - sumBigInts(xs)) * (n * ys[i] - sumBigInts(ys)))),
    n * n * xDenominator * yDenominator,
  ];
}

function computeCovariance(xs: Value[], ys: Value[], divisor: number, toFloat = divideToFloat) {
  if (divisor < 1) return null;
  if ([...xs, ...ys].some(isNonFinite)) return Number.NaN;
  const [numerator, denominator] = computeCoDeviation(xs, ys);
  return toFloat(numerator, denominator * BigInt(divisor));
}

function computeCorrelation(xs: Value[], ys: Value[]) {
  if (xs.length < 2) return null;
  if ([...xs, ...ys].some(isNonFinite)) return Number.NaN;
  const [[xy], [xx], [yy]] = [computeCoDeviation(xs, ys), computeCoDeviation(xs, xs), computeCoDeviation(ys, ys)];
  return xx * yy === 0n ? null : (xy < 0n ? -1 : 1) * computeRoot(xy * xy, xx * yy);
}

function computeSum(kind: string, xs: Value[], isMean: boolean): Value {
  if (kind === "decimal") {
    const exact = ExactDecimal.sum(...(xs as string[]));
    return (isMean ? new SqlDecimal(exact).div(xs.length) : exact).toFixed();
  }
  if (xs.some(isNonFinite)) return (xs.filter(isNonFinite) as number[]).reduce((a, b) => a + b);
  const [terms, commonDenominator] = toCommonDenominator(xs);
  const exact = sumBigInts(terms);
  if (kind === "float") return divideToFloat(exact, commonDenominator * BigInt(isMean ? xs.length : 1));
  if (isMean) return divideToFloat(exact, BigInt(xs.length));
  if (exact >= 2n ** 63n || exact < -(2n ** 63n)) throw new EvaluationError("EVALUATION_FAILED", "overflow");
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : exact;
}

function computePercentile(sorted: Value[], p: number): Value {
  if (typeof sorted[0] === "string") {
    const rank = new ExactDecimal(p).times(sorted.length - 1);
    const [low, high, fraction] = [sorted[+rank.floor()] as string, sorted[+rank.ceil()] as string, rank.mod(1)];
    return fraction.times(high).plus(fraction.neg().plus(1).times(low)).toFixed();
  }
  const rank = p * (sorted.length - 1);
  const [low, high, fraction] = [Number(sorted[Math.floor(rank)]), Number(sorted[Math.ceil(rank)]), rank % 1];
  if (fraction === 0) return low;
  return Number.isFinite(high - low) ? low + (high - low) * fraction : low * (1 - fraction) + high * fraction;
}

/** `rows` has the arguments' values, in order of arrival. */
export function computeAggregate({ name, args, distinct }: AggregateCall, rows: Value[][]): Value {
  const nonNullRows = rows.filter((row) => !row.includes(null));
  const [allXs, ys] = [nonNullRows.map(([x]) => x), nonNullRows.map(([, y]) => y)];
  const xs = distinct ? [...new Set(allXs)] : allXs;
  const n = xs.length;
  if (name === "COUNT") return n;
  if (n === 0) return null;
  const sorted = xs.toSorted(getComparator(args[0].type));
  const definitions: Record<string, () => Value> = {
    SUM: () => computeSum(getTypeKind(args[0].type), xs, false),
    AVG: () => computeSum(getTypeKind(args[0].type), xs, true),
    MIN: () => sorted[0],
    MAX: () => sorted[n - 1],
    FIRST: () => xs[0],
    LAST: () => xs[n - 1],
    MEDIAN: () => computePercentile(sorted, 0.5),
    PERCENTILE: () => computePercentile(sorted, ys[0] as number),
    VAR: () => computeCovariance(xs, xs, n - 1),
    VAR_POP: () => computeCovariance(xs, xs, n),
    STDDEV: () => computeCovariance(xs, xs, n - 1, computeRoot),
    STDDEV_POP: () => computeCovariance(xs, xs, n, computeRoot),
    COVAR: () => computeCovariance(xs, ys, n - 1),
    COVAR_POP: () => computeCovariance(xs, ys, n),
    CORREL: () => computeCorrelation(xs, ys),
  };
  return definitions[name]();
}

// Variance, covariance and correlation from exact sums. Float sums would suffer from cancellation, and would retain
// the rounding errors of retracted values.
import type { Value } from "../../types/value.ts";
import * as doubleDoubles from "../numeric/double-double.ts";
import { type Addend, ExactSums } from "../numeric/exact-sums.ts";
import * as fractions from "../numeric/fraction.ts";
import type { RetractableAccumulator, SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";
import { readFraction, writeFraction } from "./accumulator.ts";

interface Arithmetic<T> {
  /** Returns `count` Σxy − Σx Σy, where `x`, `y` and `xy` are indexes into `sums`. */
  getComoment(count: number, sums: ExactSums, x: number, y: number, xy: number): T;
  fromInteger(integer: number): T;
  multiply(a: T, b: T): T;
  divide(a: T, b: T): T;
  getSign(a: T): number;
  toNearestFloat(a: T): number;
  sqrt(a: T): number;
}

/** A function of `sumCount` consecutive sums, which start at the index `base`. */
export interface Statistic {
  readonly sumCount: number;
  readonly minRowCount: number;
  updateSums(sums: ExactSums, base: number, x: Addend, y: Addend, sign: 1 | -1): void;
  /** Returns NaN if `math` is too imprecise to determine the result. */
  compute<T>(math: Arithmetic<T>, count: number, sums: ExactSums, base: number): number | null;
}

const isFiniteValue = (value: Value): boolean => typeof value !== "number" || Number.isFinite(value);
const toAddend = (value: Value): Addend => (typeof value === "number" ? value : fractions.toFraction(value ?? 0));

/** With a larger relative error, a double-double would too often fail to determine the nearest float. */
const MAX_RELATIVE_ERROR = 2 ** -62;

export const DOUBLE_DOUBLE_ARITHMETIC: Arithmetic<doubleDoubles.DoubleDouble> = {
  ...doubleDoubles,
  getComoment(count, sums, x, y, xy) {
    const sumX = sums.getDoubleDouble(x);
    const comoment = doubleDoubles.subtractProducts(count, sumX, sums.getDoubleDouble(y), sums.getDoubleDouble(xy));
    // The error is large after catastrophic cancellation: the values are (nearly) equal, as from a stuck sensor.
    return comoment[2] <= MAX_RELATIVE_ERROR * Math.abs(comoment[0]) ? comoment : sums.getComoment(count, x, y, xy);
  },
};

export const FRACTION_ARITHMETIC: Arithmetic<fractions.Fraction> = {
  ...fractions,
  getComoment(count, sums, x, y, xy) {
    const scaledSum = fractions.multiply(fractions.fromInteger(count), sums.getFraction(xy));
    return fractions.subtract(scaledSum, fractions.multiply(sums.getFraction(x), sums.getFraction(y)));
  },
};

/** Stored format: the row count, the count of non-finite rows, and each sum over the finite rows as a fraction. */
export class MomentsAccumulator implements RetractableAccumulator, SerializableAccumulator {
  readonly #counts: number[] = [];
  readonly #nonFiniteCounts: number[] = [];
  readonly #sums = new ExactSums();

  constructor(private readonly statistic: Statistic) {}

  initGroup(group: number): void {
    const { sumCount } = this.statistic;
    this.#counts[group] = 0;
    this.#nonFiniteCounts[group] = 0;
    for (let i = 0; i < sumCount; i++) this.#sums.reset(group * sumCount + i);
  }

  add(group: number, x: Value, y: Value): void {
    this.#update(group, x, y, 1);
  }

  remove(group: number, x: Value, y: Value): void {
    this.#update(group, x, y, -1);
  }

  #update(group: number, x: Value, y: Value, sign: 1 | -1): void {
    this.#counts[group] += sign;
    if (!isFiniteValue(x) || !isFiniteValue(y)) this.#nonFiniteCounts[group] += sign;
    else this.statistic.updateSums(this.#sums, group * this.statistic.sumCount, toAddend(x), toAddend(y), sign);
  }

  getResult(group: number): Value {
    const { statistic } = this;
    const count = this.#counts[group];
    const base = group * statistic.sumCount;
    if (count < statistic.minRowCount) return null;
    if (this.#nonFiniteCounts[group] > 0) return Number.NaN;
    let hasResidual = false;
    for (let i = 0; i < statistic.sumCount; i++) hasResidual ||= !this.#sums.residuals.isZero(base + i);
    const result = hasResidual ? Number.NaN : statistic.compute(DOUBLE_DOUBLE_ARITHMETIC, count, this.#sums, base);
    return Number.isNaN(result) ? statistic.compute(FRACTION_ARITHMETIC, count, this.#sums, base) : result;
  }

  save(group: number, write: ValueWriter): void {
    const { sumCount } = this.statistic;
    write(this.#counts[group]);
    write(this.#nonFiniteCounts[group]);
    for (let i = 0; i < sumCount; i++) writeFraction(write, this.#sums.getFraction(group * sumCount + i));
  }

  load(group: number, read: ValueReader): void {
    const { sumCount } = this.statistic;
    this.#counts[group] = read() as number;
    this.#nonFiniteCounts[group] = read() as number;
    for (let i = 0; i < sumCount; i++) this.#sums.restoreFraction(group * sumCount + i, readFraction(read));
  }
}

type Estimator = "sample" | "population";
const MIN_ROW_COUNTS = { sample: 2, population: 1 };

function toCovariance<T>(math: Arithmetic<T>, comoment: T, count: number, estimator: Estimator): T {
  const degreesOfFreedom = estimator === "sample" ? count - 1 : count;
  return math.divide(comoment, math.multiply(math.fromInteger(count), math.fromInteger(degreesOfFreedom)));
}

/** Stored format: the sums are Σx and Σx². */
export function createVariance(estimator: Estimator, finalStep?: "sqrt"): Statistic {
  return {
    sumCount: 2,
    minRowCount: MIN_ROW_COUNTS[estimator],
    updateSums(sums, base, x, _, sign) {
      sums.add(base, x, sign);
      sums.addProduct(base + 1, x, x, sign);
    },
    compute(math, count, sums, base) {
      const variance = toCovariance(math, math.getComoment(count, sums, base, base, base + 1), count, estimator);
      return finalStep === "sqrt" ? math.sqrt(variance) : math.toNearestFloat(variance);
    },
  };
}

function updateCovarianceSums(sums: ExactSums, base: number, x: Addend, y: Addend, sign: 1 | -1): void {
  sums.add(base, x, sign);
  sums.add(base + 1, y, sign);
  sums.addProduct(base + 2, x, y, sign);
}

/** Stored format: the sums are Σx, Σy and Σxy. */
export function createCovariance(estimator: Estimator): Statistic {
  return {
    sumCount: 3,
    minRowCount: MIN_ROW_COUNTS[estimator],
    updateSums: updateCovarianceSums,
    compute(math, count, sums, base) {
      const comoment = math.getComoment(count, sums, base, base + 1, base + 2);
      return math.toNearestFloat(toCovariance(math, comoment, count, estimator));
    },
  };
}

/** Stored format: the sums are Σx, Σy, Σxy, Σx² and Σy². */
export const CORRELATION: Statistic = {
  sumCount: 5,
  minRowCount: MIN_ROW_COUNTS.sample,
  updateSums(sums, base, x, y, sign) {
    updateCovarianceSums(sums, base, x, y, sign);
    sums.addProduct(base + 3, x, x, sign);
    sums.addProduct(base + 4, y, y, sign);
  },
  compute(math, count, sums, base) {
    const comoment = math.getComoment(count, sums, base, base + 1, base + 2);
    const xMoment = math.getComoment(count, sums, base, base, base + 3);
    const momentProduct = math.multiply(xMoment, math.getComoment(count, sums, base + 1, base + 1, base + 4));
    if (math.getSign(momentProduct) === 0) return null;
    return math.getSign(comoment) * math.sqrt(math.divide(math.multiply(comoment, comoment), momentProduct)) + 0;
  },
};

import { EvaluationError } from "../../common/errors.ts";
import { normalizeInteger } from "../../types/numeric-types.ts";
import type { Value } from "../../types/value.ts";
import { roundToPrecision, toDecimal } from "../numeric/decimal-arithmetic.ts";
import { ExactSums } from "../numeric/exact-sums.ts";
import { addIntegers, type Integer, multiply, toFraction, toNearestFloat, ZERO } from "../numeric/fraction.ts";
import { FractionSums } from "../numeric/fraction-sums.ts";
import { readFraction, readList, type ValueReader, type ValueWriter, writeFraction, writeList } from "./accumulator.ts";
import { CountAccumulator } from "./count.ts";

/** An exact SUM, or AVG if `isAverage`. Stored format: the number of values, then the state of the subclass. */
abstract class SumAccumulator extends CountAccumulator {
  constructor(protected readonly isAverage: boolean) {
    super();
  }

  protected abstract updateSum(group: number, x: Value, sign: 1 | -1): void;
  /** `count` is positive. */
  protected abstract computeResult(group: number, count: number): Value;

  override add(group: number, x: Value): void {
    this.counts[group]++;
    this.updateSum(group, x, 1);
  }

  override remove(group: number, x: Value): void {
    this.counts[group]--;
    this.updateSum(group, x, -1);
  }

  override getResult(group: number): Value {
    return this.counts[group] === 0 ? null : this.computeResult(group, this.counts[group]);
  }
}

/** Stored format: the sum as a string of decimal digits. */
export class IntegerSumAccumulator extends SumAccumulator {
  readonly #sums: Integer[] = [];

  override initGroup(group: number): void {
    super.initGroup(group);
    this.#sums[group] = 0;
  }

  protected updateSum(group: number, x: Value, sign: 1 | -1): void {
    const sum = addIntegers(this.#sums[group], sign > 0 ? (x as Integer) : -(x as Integer));
    this.#sums[group] = typeof sum === "bigint" ? normalizeInteger(sum) : sum;
  }

  protected computeResult(group: number, count: number): Value {
    const sum = this.#sums[group];
    if (typeof sum === "number") return this.isAverage ? sum / count : sum;
    if (this.isAverage) return toNearestFloat({ numerator: sum, denominator: count });
    if (BigInt.asIntN(64, sum) === sum) return sum;
    throw new EvaluationError("EVALUATION_FAILED", `The SUM ${sum} overflows BIGINT. Cast its argument to DECIMAL.`);
  }

  override save(group: number, write: ValueWriter): void {
    super.save(group, write);
    write(String(this.#sums[group]));
  }

  override load(group: number, read: ValueReader): void {
    super.load(group, read);
    this.#sums[group] = normalizeInteger(BigInt(read() as string));
  }
}

/** Stored format: the sum as a fraction whose denominator is a power of ten. */
export class DecimalSumAccumulator extends SumAccumulator {
  readonly #sums = new FractionSums();

  override initGroup(group: number): void {
    super.initGroup(group);
    this.#sums.set(group, ZERO);
  }

  protected updateSum(group: number, x: Value, sign: 1 | -1): void {
    this.#sums.add(group, toFraction(x), sign);
  }

  protected computeResult(group: number, count: number): Value {
    const sum = this.#sums.get(group);
    return this.isAverage ? roundToPrecision(multiply(sum, { numerator: 1, denominator: count })) : toDecimal(sum);
  }

  override save(group: number, write: ValueWriter): void {
    super.save(group, write);
    writeFraction(write, this.#sums.get(group));
  }

  override load(group: number, read: ValueReader): void {
    super.load(group, read);
    this.#sums.set(group, readFraction(read));
  }
}

const NON_FINITE_VALUES = [Number.NaN, Infinity, -Infinity];

/** Stored format: the list of partials, the residual fraction, and the counts of NaN, Infinity and −Infinity. */
export class FloatSumAccumulator extends SumAccumulator {
  readonly #sums = new ExactSums();
  /** The count of each of NON_FINITE_VALUES, only for groups that contain one. */
  readonly #nonFiniteCounts = new Map<number, number[]>();

  override initGroup(group: number): void {
    super.initGroup(group);
    this.#sums.reset(group);
    if (this.#nonFiniteCounts.size > 0) this.#nonFiniteCounts.delete(group);
  }

  protected updateSum(group: number, x: Value, sign: 1 | -1): void {
    if (Number.isFinite(x)) this.#sums.add(group, x as number, sign);
    else this.#updateNonFiniteCounts(group, (value) => (Object.is(x, value) ? sign : 0));
  }

  #updateNonFiniteCounts(group: number, getDelta: (value: number) => number): void {
    const counts = NON_FINITE_VALUES.map((value, i) => (this.#nonFiniteCounts.get(group)?.[i] ?? 0) + getDelta(value));
    if (counts.some((count) => count > 0)) this.#nonFiniteCounts.set(group, counts);
    else this.#nonFiniteCounts.delete(group);
  }

  protected computeResult(group: number, count: number): Value {
    const nonFiniteCounts = this.#nonFiniteCounts.size > 0 ? this.#nonFiniteCounts.get(group) : undefined;
    if (nonFiniteCounts) return NON_FINITE_VALUES.filter((_, i) => nonFiniteCounts[i] > 0).reduce((a, b) => a + b);
    return this.isAverage ? this.#sums.getMean(group, count) : this.#sums.getNearestFloat(group);
  }

  override save(group: number, write: ValueWriter): void {
    super.save(group, write);
    writeList(write, this.#sums.getPartials(group));
    writeFraction(write, this.#sums.residuals.get(group));
    for (const count of this.#nonFiniteCounts.get(group) ?? [0, 0, 0]) write(count);
  }

  override load(group: number, read: ValueReader): void {
    super.load(group, read);
    for (const partial of readList(read)) this.#sums.addFloat(group, partial as number, 1);
    this.#sums.residuals.add(group, readFraction(read), 1);
    this.#updateNonFiniteCounts(group, () => read() as number);
  }
}

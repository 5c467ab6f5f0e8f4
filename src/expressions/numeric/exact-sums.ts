import { ensureCapacity } from "../../collections/linked-list-pool.ts";
import { createDoubleDouble, type DoubleDouble, getProductError, getSumError, isInSafeRange } from "./double-double.ts";
import { add, type Fraction, multiply, toFraction, toNearestFloat, ZERO } from "./fraction.ts";
import { FractionSums } from "./fraction-sums.ts";

/** A finite float, or a number that a float cannot represent. */
export type Addend = number | Fraction;

/** Sums of floats below this magnitude cannot overflow. */
const MAX_FLOAT_ADDEND = 1e290;

/** Sums share pages, since an object per sum would cost several cache misses. A long sum grows only its own page. */
const PAGE_BITS = 8;
const SUMS_PER_PAGE = 1 << PAGE_BITS;

const addendToFraction = (addend: Addend): Fraction => (typeof addend === "number" ? toFraction(addend) : addend);

/**
 * An array of sums that are rounded only when read. Shewchuk's algorithm stores each sum as a few float partials.
 * The rare addends that partials cannot represent go to a residual fraction, which is ten times slower.
 */
export class ExactSums {
  readonly residuals = new FractionSums();
  /** A page contains the first partial of each of its sums, then the second partial of each, and so on. */
  readonly #pages: Float64Array[] = [];
  /** The partials of a sum increase in magnitude, and their bits do not overlap. */
  #partialCounts: Int32Array = new Int32Array(0);

  /** Sets the sum at `index` to zero. `index` is that of an existing sum, or the next one. */
  reset(index: number): void {
    this.#pages[index >> PAGE_BITS] ??= new Float64Array(0);
    this.#partialCounts = ensureCapacity(index, this.#partialCounts);
    this.#partialCounts[index] = 0;
    this.residuals.set(index, ZERO);
  }

  #getPartial(index: number, partialIndex: number): number {
    return this.#pages[index >> PAGE_BITS][partialIndex * SUMS_PER_PAGE + (index % SUMS_PER_PAGE)];
  }

  getPartials(index: number): number[] {
    return Array.from({ length: this.#partialCounts[index] }, (_, i) => this.#getPartial(index, i));
  }

  /** Returns the page of the sum at `index`, with capacity for one more partial. */
  #reservePartial(index: number): Float64Array {
    const page = this.#pages[index >> PAGE_BITS];
    if (this.#partialCounts[index] * SUMS_PER_PAGE < page.length) return page;
    const grownPage = new Float64Array(page.length + SUMS_PER_PAGE);
    grownPage.set(page);
    this.#pages[index >> PAGE_BITS] = grownPage;
    return grownPage;
  }

  add(index: number, addend: Addend, sign: 1 | -1): void {
    if (typeof addend === "number" && Math.abs(addend) < MAX_FLOAT_ADDEND) this.addFloat(index, addend, sign);
    else this.residuals.add(index, addendToFraction(addend), sign);
  }

  addProduct(index: number, x: Addend, y: Addend, sign: 1 | -1): void {
    if (typeof x === "number" && typeof y === "number") {
      const error = getProductError(x, y);
      if (!Number.isNaN(error)) {
        if (error !== 0) this.addFloat(index, error, sign);
        this.addFloat(index, x * y, sign);
        return;
      }
    }
    this.residuals.add(index, multiply(addendToFraction(x), addendToFraction(y)), sign);
  }

  /** Adds to the partials. Unlike `add`, it does not guard against overflow. */
  addFloat(index: number, addend: number, sign: 1 | -1): void {
    const page = this.#reservePartial(index);
    const offset = index % SUMS_PER_PAGE;
    let carry = addend * sign;
    let count = 0;
    for (let i = 0; i < this.#partialCounts[index]; i++) {
      const partial = page[offset + i * SUMS_PER_PAGE];
      const error = getSumError(carry, partial, carry + partial);
      carry += partial;
      // Branch-free, because `error !== 0` is unpredictable.
      page[offset + count * SUMS_PER_PAGE] = error;
      count += Number(error !== 0);
    }
    page[offset + count * SUMS_PER_PAGE] = carry;
    this.#partialCounts[index] = count + Number(carry !== 0);
  }

  /** Adds a result of `getFraction`. A sum of floats is converted back to partials, so that it stays fast. */
  restoreFraction(index: number, sum: Fraction): void {
    this.residuals.add(index, sum, 1);
    if ((BigInt(sum.denominator) & (BigInt(sum.denominator) - 1n)) !== 0n) return;
    while (!this.residuals.isZero(index)) {
      const partial = toNearestFloat(this.residuals.get(index));
      if (!isInSafeRange(partial)) return;
      this.addFloat(index, partial, 1);
      this.residuals.add(index, toFraction(partial), -1);
    }
  }

  getFraction(index: number): Fraction {
    let sum = this.residuals.get(index);
    for (let i = 0; i < this.#partialCounts[index]; i++) sum = add(sum, toFraction(this.#getPartial(index, i)));
    return sum;
  }

  /** Returns NaN if the sum has a residual. */
  getDoubleDouble(index: number): DoubleDouble {
    let high = this.residuals.isZero(index) ? 0 : Number.NaN;
    let low = 0;
    let lowMagnitude = 0;
    for (let i = 0; i < this.#partialCounts[index]; i++) {
      const partial = this.#getPartial(index, i);
      low += getSumError(high, partial, high + partial);
      high += partial;
      lowMagnitude += Math.abs(low);
    }
    return createDoubleDouble(high, low, lowMagnitude * Number.EPSILON);
  }

  /** Returns `count` Σxy − Σx Σy, rounded only after the subtraction. The sums `x`, `y` and `xy` have no residual. */
  getComoment(count: number, x: number, y: number, xy: number): DoubleDouble {
    const counts = this.#partialCounts;
    scratch.reset(0);
    for (let i = counts[xy] - 1; i >= 0; i--) scratch.addProduct(0, count, this.#getPartial(xy, i), 1);
    for (let i = counts[x] - 1; i >= 0; i--) {
      const xPartial = this.#getPartial(x, i);
      for (let j = counts[y] - 1; j >= 0; j--) scratch.addProduct(0, xPartial, this.#getPartial(y, j), -1);
    }
    return scratch.getDoubleDouble(0);
  }

  getNearestFloat(index: number): number {
    if (!this.residuals.isZero(index)) return toNearestFloat(this.getFraction(index));
    let sum = 0;
    let error = 0;
    let i = this.#partialCounts[index];
    while (i > 0 && error === 0) {
      const partial = this.#getPartial(index, --i);
      const nextSum = sum + partial;
      error = partial - (nextSum - sum);
      sum = nextSum;
    }
    // An error of half an ulp is a tie, which the sign of the next smaller partial breaks.
    const isPastTie = i > 0 && error < 0 === this.#getPartial(index, i - 1) < 0 && sum + 2 * error - sum === 2 * error;
    return isPastTie ? sum + 2 * error : sum;
  }

  /** Returns the float nearest to sum / `count`. With two roundings, the mean of equal values could be wrong. */
  getMean(index: number, count: number): number {
    const estimate = this.getNearestFloat(index) / count;
    if (this.residuals.isZero(index) && this.#partialCounts[index] <= 1) return estimate;
    if (this.residuals.isZero(index) && isInSafeRange(estimate)) {
      // Correct the estimate by sum − estimate × count, if that is a float.
      scratch.reset(0);
      for (let i = 0; i < this.#partialCounts[index]; i++) scratch.addFloat(0, this.#getPartial(index, i), 1);
      scratch.addProduct(0, estimate, count, -1);
      const remainder = scratch.getNearestFloat(0);
      scratch.add(0, remainder, -1);
      if (scratch.#partialCounts[0] === 0 && scratch.residuals.isZero(0)) return estimate + remainder / count;
    }
    return toNearestFloat(multiply(this.getFraction(index), { numerator: 1, denominator: count }));
  }
}

/** Sum 0 stores intermediate results. */
const scratch = new ExactSums();

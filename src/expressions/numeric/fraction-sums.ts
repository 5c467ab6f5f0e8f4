import { add, type Fraction, type Integer, isZero, subtract, ZERO } from "./fraction.ts";

/** An array of sums of fractions. A sum is initially zero, and uses no memory until it or a later one is set. */
export class FractionSums {
  /** Alternating numerators and denominators. A Fraction per tuple would be promoted out of the young generation. */
  readonly #terms: Integer[] = [];

  get(index: number): Fraction {
    return this.isZero(index) ? ZERO : { numerator: this.#terms[2 * index], denominator: this.#terms[2 * index + 1] };
  }

  isZero(index: number): boolean {
    return 2 * index >= this.#terms.length || isZero(this.#terms[2 * index]);
  }

  set(index: number, sum: Fraction): void {
    if (isZero(sum.numerator) && this.isZero(index)) return;
    while (this.#terms.length < 2 * index) this.#terms.push(0);
    this.#terms[2 * index] = sum.numerator;
    this.#terms[2 * index + 1] = sum.denominator;
  }

  add(index: number, addend: Fraction, sign: 1 | -1): void {
    this.set(index, (sign > 0 ? add : subtract)(this.get(index), addend));
  }
}

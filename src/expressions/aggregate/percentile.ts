import { normalizeDecimalText } from "../../types/number-text.ts";
import type { Comparator, Value } from "../../types/value.ts";
import { toDecimal } from "../numeric/decimal-arithmetic.ts";
import * as fractions from "../numeric/fraction.ts";
import type { SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";
import { readList, writeList } from "./accumulator.ts";
import { SortedValuesAccumulator } from "./extremum.ts";

/** PERCENTILE and MEDIAN, with linear interpolation. Stored format: the sorted list of values. */
export class PercentileAccumulator extends SortedValuesAccumulator implements SerializableAccumulator {
  constructor(
    compare: Comparator,
    private readonly quantile: number,
  ) {
    super(compare);
  }

  override getResult(group: number): Value {
    const values = this.multisets[group];
    if (values.size === 0) return null;
    const rank = this.quantile * (values.size - 1);
    const low = Number(values.at(Math.floor(rank)));
    if (Number.isInteger(rank)) return low;
    const [high, weight] = [Number(values.at(Math.ceil(rank))), rank % 1];
    return Number.isFinite(high - low) ? low + (high - low) * weight : low * (1 - weight) + high * weight;
  }

  save(group: number, write: ValueWriter): void {
    writeList(write, this.multisets[group].toArray());
  }

  load(group: number, read: ValueReader): void {
    for (const value of readList(read)) this.add(group, value);
  }
}

/** Packs a DECIMAL of up to SAFE_DIGITS characters into the nearest float, which identifies it uniquely. */
const packDecimal = (decimal: string): Value =>
  decimal.length > fractions.SAFE_DIGITS ? decimal : fractions.toNearestFloat(fractions.toFraction(decimal));
const unpackDecimal = (packed: Value): string =>
  typeof packed === "string" ? packed : toDecimal(unpackFraction(packed));

function unpackFraction(packed: Value): fractions.Fraction {
  if (typeof packed !== "number") return fractions.toFraction(packed);
  let denominator = 1;
  while (Math.round(packed * denominator) / denominator !== packed) denominator *= 10;
  return { numerator: Math.round(packed * denominator), denominator };
}

/** Packs its values, since every string that a search compares is a cache miss. It saves them unpacked. */
export class DecimalPercentileAccumulator extends PercentileAccumulator {
  /** The decimal value of `quantile` as written in the query, not that of the nearest float. */
  readonly #exactQuantile: fractions.Fraction;

  constructor(compare: Comparator, quantile: number) {
    const comparePacked: Comparator = (a, b) =>
      typeof a === "number" && typeof b === "number" ? a - b : compare(unpackDecimal(a), unpackDecimal(b));
    super(comparePacked, quantile);
    this.#exactQuantile = fractions.toFraction(normalizeDecimalText(String(quantile)));
  }

  override add(group: number, x: Value): void {
    super.add(group, packDecimal(x as string));
  }

  override remove(group: number, x: Value): void {
    super.remove(group, packDecimal(x as string));
  }

  override getResult(group: number): Value {
    const values = this.multisets[group];
    if (values.size === 0) return null;
    const { numerator, denominator } = fractions.multiply(this.#exactQuantile, fractions.fromInteger(values.size - 1));
    const rank = Number(fractions.divideIntegers(numerator, denominator));
    const weight = { numerator: fractions.getIntegerRemainder(numerator, denominator), denominator };
    if (fractions.isZero(weight.numerator)) return unpackDecimal(values.at(rank));
    const [low, high] = [unpackFraction(values.at(rank)), unpackFraction(values.at(rank + 1))];
    return toDecimal(fractions.add(low, fractions.multiply(fractions.subtract(high, low), weight)));
  }

  override save(group: number, write: ValueWriter): void {
    writeList(write, this.multisets[group].toArray().map(unpackDecimal));
  }
}

import { Decimal } from "decimal.js";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
  CORRELATION,
  createCovariance,
  createVariance,
  DOUBLE_DOUBLE_ARITHMETIC,
  FRACTION_ARITHMETIC,
} from "../../src/expressions/aggregate/moments.ts";
import { DecimalPercentileAccumulator } from "../../src/expressions/aggregate/percentile.ts";
import { AGGREGATE_FUNCTIONS } from "../../src/expressions/aggregate/registry.ts";
import { DecimalSumAccumulator } from "../../src/expressions/aggregate/sum.ts";
import { createConverter } from "../../src/expressions/conversions.ts";
import * as decimals from "../../src/expressions/numeric/decimal-arithmetic.ts";
import { ExactSums } from "../../src/expressions/numeric/exact-sums.ts";
import {
  add,
  type Fraction,
  multiply,
  subtract,
  toFraction,
  toNearestFloat,
  ZERO,
} from "../../src/expressions/numeric/fraction.ts";
import { getComparator } from "../../src/types/sql-types.ts";

const ExactDecimal = Decimal.clone({ precision: 1000, rounding: Decimal.ROUND_HALF_EVEN });
const Decimal38 = ExactDecimal.clone({ precision: 38 });

const PROPERTY_OPTIONS = { seed: 1, numRuns: Number(process.env.CASES ?? 2000) };
const float = fc.oneof(fc.integer(), fc.maxSafeInteger(), fc.double({ noNaN: true, noDefaultInfinity: true }));
const decimal = fc
  .tuple(
    fc.oneof(fc.integer({ min: -30, max: 30 }), fc.integer(), fc.maxSafeInteger(), fc.bigInt()),
    fc.oneof(fc.nat(3), fc.nat(45)),
  )
  .map(([digits, scale]) => new ExactDecimal(`${digits}e-${scale}`).toFixed());

test("a fraction operation, rounded to a float, equals the float operation", async () => {
  const computeRounded = (operation: (x: Fraction, y: Fraction) => Fraction, x: number, y: number) =>
    toNearestFloat(operation(toFraction(x), toFraction(y)));
  await fc.assert(
    fc.property(float, float, (x, y) => {
      expect([computeRounded(add, x, y), computeRounded(subtract, x, y)]).toEqual([x + y + 0, x - y + 0]);
      // A subnormal float has fewer bits, and is rounded twice.
      if (Math.abs(x * y) > 2 ** -1022) expect(computeRounded(multiply, x, y)).toBe(x * y);
    }),
    PROPERTY_OPTIONS,
  );
});

const factor = fc.oneof(
  float,
  fc.integer().map((cents) => cents / 100),
  fc.nat(60).map((bits) => 2 ** bits + 1),
  fc.nat(3).map((steps) => 1e9 + steps / 10),
);

function createSums(count: number) {
  const sums = new ExactSums();
  for (let index = 0; index < count; index++) sums.reset(index);
  return sums;
}

test("a sum of float products is exact, also after it is restored from a fraction", async () => {
  await fc.assert(
    fc.property(fc.array(fc.tuple(factor, factor), { maxLength: 4 }), (pairs) => {
      const [sums, originalIndex, restoredIndex] = [createSums(2), 0, 1];
      for (const [x, y] of pairs) sums.addProduct(originalIndex, x, y, 1);
      sums.restoreFraction(restoredIndex, sums.getFraction(originalIndex));
      const exact = pairs.map(([x, y]) => multiply(toFraction(x), toFraction(y))).reduce(add, ZERO);
      for (const index of [originalIndex, restoredIndex]) {
        expect([Number(subtract(sums.getFraction(index), exact).numerator) + 0, sums.getNearestFloat(index)]).toEqual([
          0,
          toNearestFloat(exact),
        ]);
      }
    }),
    PROPERTY_OPTIONS,
  );
});

test("sums that share a page are independent, for any number of partials", async () => {
  const terms = await fc.sample(fc.array(float, { maxLength: 30 }), { seed: 1, numRuns: 1000 });
  const sums = new ExactSums();
  for (const [index, xs] of terms.entries()) {
    sums.reset(index);
    for (const x of xs) sums.add(index, x, 1);
  }
  const exact = terms.map((xs) => xs.map(toFraction).reduce(add, ZERO));
  expect(exact.filter((sum, index) => Number(subtract(sums.getFraction(index), sum).numerator) !== 0)).toEqual([]);
});

test("a mean is rounded once, so the mean of equal values equals that value", async () => {
  const nearOne = fc.oneof(
    fc.nat(8).map((steps) => 1 + steps * Number.EPSILON),
    fc.nat(200).map((bits) => 2 ** -bits),
  );
  const terms = fc.oneof(fc.array(factor, { minLength: 1 }), fc.array(nearOne, { minLength: 1 }));
  await fc.assert(
    fc.property(terms, fc.integer({ min: 1, max: 50 }), (xs, copies) => {
      const [sums, mixedIndex, equalIndex] = [createSums(2), 0, 1];
      for (const x of xs) sums.add(mixedIndex, x, 1);
      for (let i = 0; i < copies; i++) sums.add(equalIndex, xs[0], 1);
      const exact = toNearestFloat(multiply(xs.map(toFraction).reduce(add), { numerator: 1, denominator: xs.length }));
      // A subnormal float has fewer bits, and is rounded twice.
      if (Math.abs(exact) > 2 ** -1022) expect(sums.getMean(mixedIndex, xs.length)).toBe(exact);
      expect(sums.getMean(equalIndex, copies)).toBe(xs[0] + 0);
    }),
    PROPERTY_OPTIONS,
  );
});

test.each([
  ["VAR", createVariance("sample")],
  ["STDDEV", createVariance("sample", "sqrt")],
  ["COVAR_POP", createCovariance("population")],
  ["CORREL", CORRELATION],
])("%s in double-double arithmetic is the exact result or NaN", async (_, statistic) => {
  const column = fc.oneof(
    fc.array(factor, { minLength: 5, maxLength: 5 }),
    fc
      .tuple(float, fc.array(fc.nat(2), { minLength: 5, maxLength: 5 }), fc.nat(53))
      .map(([x, steps, bits]) => steps.map((step) => x * (1 - step / 2 ** (bits + 1)))),
  );
  let conclusiveCount = 0;
  await fc.assert(
    fc.property(column, column, fc.integer({ min: 2, max: 5 }), (xs, ys, count) => {
      const sums = createSums(statistic.sumCount);
      for (let i = 0; i < count; i++) statistic.updateSums(sums, 0, xs[i], ys[i], 1);
      if (!Array.from({ length: statistic.sumCount }).every((_, index) => sums.residuals.isZero(index))) return;
      const estimate = statistic.compute(DOUBLE_DOUBLE_ARITHMETIC, count, sums, 0);
      if (Number.isNaN(estimate)) return;
      conclusiveCount++;
      expect(estimate).toBe(statistic.compute(FRACTION_ARITHMETIC, count, sums, 0));
    }),
    PROPERTY_OPTIONS,
  );
  expect(conclusiveCount).toBeGreaterThan(PROPERTY_OPTIONS.numRuns / 10);
});

test.each([
  ["constant", () => 20.7],
  ["far from zero", (i: number) => 1.7e9 + Math.sqrt(i) / 100],
])("the variance of values that are %s does not fall back to fractions", (_, getValue) => {
  const [statistic, sums] = [createVariance("sample"), createSums(2)];
  for (let i = 0; i < 1000; i++) statistic.updateSums(sums, 0, getValue(i), 0, 1);
  expect(statistic.compute(DOUBLE_DOUBLE_ARITHMETIC, 1000, sums, 0)).toBe(
    statistic.compute(FRACTION_ARITHMETIC, 1000, sums, 0),
  );
});

test.each([
  ["STDDEV", [-1e200, 0, 1e200], [], 1e200],
  ["STDDEV", [-1e-200, 0, 1e-200], [], 1e-200],
  ["STDDEV", [-1e-160, 0, 1e-160], [], 1e-160],
  ["STDDEV", [-Number.MAX_VALUE, Number.MAX_VALUE], [], Infinity],
  ["STDDEV_POP", [-Number.MAX_VALUE, Number.MAX_VALUE], [], Number.MAX_VALUE],
  ["STDDEV_POP", [-Number.MIN_VALUE, Number.MIN_VALUE], [], Number.MIN_VALUE],
  ["STDDEV_POP", [1e200, 1e200], [], 0],
  ["CORREL", [1, -1, 0, 0], [-1e-200, 1e-200, 1, -1], -1e-200],
])("%s of %j %j is %d, although its square is outside the range of floats", (name, xs, ys, expected) => {
  const accumulator = AGGREGATE_FUNCTIONS.get(name).getFactories().anyOrder();
  accumulator.initGroup(0);
  for (const [i, x] of xs.entries()) accumulator.add(0, x, ys[i] ?? null);
  expect(accumulator.getResult(0)).toBe(expected);
});

test("DECIMAL arithmetic matches decimal.js", async () => {
  await fc.assert(
    fc.property(decimal, decimal, (a, b) => {
      const operations = [decimals.add, decimals.subtract, decimals.multiply, decimals.divide, decimals.getRemainder];
      const expected = [
        ExactDecimal.add(a, b),
        ExactDecimal.sub(a, b),
        ExactDecimal.mul(a, b),
        Decimal38.div(a, b),
        ExactDecimal.mod(a, b),
      ];
      expect(operations.map((operation) => operation(a, b))).toEqual(
        expected.map((result) => (result.isFinite() ? result.toFixed() : null)),
      );
    }),
    PROPERTY_OPTIONS,
  );
  const longDecimal = `0.${"7".repeat(600)}`;
  expect(decimals.multiply(longDecimal, longDecimal)).toBe(ExactDecimal.mul(longDecimal, longDecimal).toFixed());
  expect(["5", "7"].map((last) => decimals.divide(`${"4".repeat(37)}${last}`, "2")?.slice(-2))).toEqual(["22", "24"]);
});

test("a quotient of small integers has 38 digits, with ties to even and carries through nines", async () => {
  const divisor = fc.oneof(
    fc.integer({ min: 1, max: 1000 }),
    fc.integer({ min: 1, max: 2e11 }),
    fc.nat(38).map((bits) => 2 ** bits),
    fc
      .tuple(fc.integer({ min: 1, max: 12 }), fc.constantFrom(-1, 1))
      .map(([exponent, delta]) => 10 ** exponent + delta),
  );
  await fc.assert(
    fc.property(fc.oneof(fc.integer({ min: -30, max: 30 }), fc.integer(), fc.maxSafeInteger()), divisor, (a, b) => {
      expect(decimals.divide(String(a), String(b))).toBe(Decimal38.div(a, b).toFixed());
    }),
    PROPERTY_OPTIONS,
  );
});

test("DECIMAL rounding matches decimal.js", async () => {
  const modes = [
    [decimals.DOWN, Decimal.ROUND_DOWN],
    [decimals.FLOOR, Decimal.ROUND_FLOOR],
    [decimals.CEILING, Decimal.ROUND_CEIL],
    [decimals.HALF_UP, Decimal.ROUND_HALF_UP],
  ] as const;
  const cast = createConverter({ name: "VARCHAR" }, { name: "DECIMAL" });
  await fc.assert(
    fc.property(decimal, fc.integer({ min: -3, max: 20 }), (a, scale) => {
      for (const [mode, referenceMode] of modes) {
        expect(decimals.roundToScale(toFraction(a), scale, mode)).toBe(
          new ExactDecimal(a).toNearest(`1e${-scale}`, referenceMode).toFixed(),
        );
      }
      if (ExactDecimal.abs(a).lt(1e37))
        expect(cast(a)).toBe(new ExactDecimal(a).toSD(38, Decimal.ROUND_HALF_UP).toFixed());
    }),
    PROPERTY_OPTIONS,
  );
});

test("a sum of DECIMALs is exact within and beyond the safe integer range", async () => {
  await fc.assert(
    fc.property(decimal, fc.array(decimal, { minLength: 1, maxLength: 4 }), (retracted, retained) => {
      const sum = new DecimalSumAccumulator(false);
      sum.initGroup(0);
      for (const value of [retracted, ...retained]) sum.add(0, value);
      sum.remove(0, retracted);
      expect(sum.getResult(0)).toBe(ExactDecimal.sum(...retained).toFixed());
    }),
    PROPERTY_OPTIONS,
  );
});

test("a percentile of DECIMALs is exact for packed and unpacked values, also after save and load", async () => {
  const sameFloat = fc.constantFrom("0.1", "0.10000000000000000001", "0.09999999999999999999", "999999999999999");
  const values = fc.array(fc.oneof(decimal, sameFloat), { minLength: 2, maxLength: 8 });
  await fc.assert(
    fc.property(values, fc.nat(20), ([retracted, ...retained], steps) => {
      const [percentile, saved] = [
        new DecimalPercentileAccumulator(getComparator({ name: "DECIMAL" }), steps / 20),
        [],
      ];
      for (const group of [0, 1]) percentile.initGroup(group);
      for (const value of [retracted, ...retained]) percentile.add(0, value);
      percentile.remove(0, retracted);
      percentile.save(0, (value) => saved.push(value));
      const sorted = retained.toSorted((a, b) => new ExactDecimal(a).cmp(b));
      expect(saved).toEqual([sorted.length, ...sorted]);
      percentile.load(1, () => saved.shift());
      const rank = ExactDecimal.mul(steps / 20, sorted.length - 1);
      const [low, high] = [sorted[rank.floor().toNumber()], sorted[rank.ceil().toNumber()]];
      const expected = ExactDecimal.sub(high, low).mul(rank.mod(1)).add(low).toFixed();
      expect([percentile.getResult(0), percentile.getResult(1)]).toEqual([expected, expected]);
    }),
    PROPERTY_OPTIONS,
  );
});

import { expect, test } from "vitest";
import { AGGREGATE_FUNCTIONS, getAccumulatorFactories } from "../../src/expressions/aggregate/registry.ts";
import type { Value } from "../../src/types/value.ts";
import { planFile } from "../support/plan.ts";

const STREAM = "REGISTER STREAM s (i INT, f DOUBLE, d DECIMAL)";

// Each case is a call, the arguments of its rows, and the values that version 1 of the state stores for them.
// biome-ignore format: a table
const CASES: [call: string, rows: Value[][], stored: Value[]][] = [
  ["COUNT(i)", [[5], [6]], [2]],
  ["COUNT(DISTINCT i)", [[6], [5], [6]], [2, 6, 5]],
  ["SUM(i)", [[5], [6]], [2, "11"]],
  ["SUM(d)", [["1.5"], ["0.25"]], [2, "175", "100"]],
  ["SUM(f)", [[1e20], [1], [Infinity]], [3, 2, 1, 1e20, "0", "1", 0, 1, 0]],
  ["AVG(f)", [[1.5], [NaN]], [2, 1, 1.5, "0", "1", 1, 0, 0]],
  ["MIN(i)", [[6], [5]], [5]],
  ["MAX(i)", [], [null]],
  ["FIRST(i)", [[6], [5]], [6]],
  ["LAST(i)", [[5], [6]], [6]],
  ["MEDIAN(i)", [[6], [5]], [2, 5, 6]],
  ["PERCENTILE(d, 0.5)", [["1.5"], ["0.25"]], [2, "0.25", "1.5"]],
  ["VAR(f)", [[2], [3], [NaN]], [3, 1, "5", "1", "13", "1"]],
  ["VAR_POP(i)", [[2]], [1, 0, "2", "1", "4", "1"]],
  ["STDDEV(i)", [[2]], [1, 0, "2", "1", "4", "1"]],
  ["STDDEV_POP(i)", [[2]], [1, 0, "2", "1", "4", "1"]],
  ["COVAR(i, i)", [[2, 3]], [1, 0, "2", "1", "3", "1", "6", "1"]],
  ["COVAR_POP(i, i)", [[2, 3]], [1, 0, "2", "1", "3", "1", "6", "1"]],
  ["CORREL(i, i)", [[2, 3]], [1, 0, "2", "1", "3", "1", "6", "1", "4", "1", "9", "1"]],
];

function bindAggregate(call: string) {
  const [query] = planFile(`${STREAM}; REGISTER QUERY q SELECT ${call} FROM s[UNBOUNDED]`, []).queries;
  if (query.kind !== "select" || query.relation.kind !== "select" || !query.relation.grouping) expect.unreachable();
  return query.relation.grouping.aggregates[0];
}

const TUPLE_TIME = 7;

test.each(CASES)("%s saves and loads its state, and loads that of version 1", (call, rows, stored) => {
  const accumulator = getAccumulatorFactories(bindAggregate(call)).never();
  accumulator.initGroup(0);
  for (const [x, y = null] of rows) accumulator.add(0, x, y, TUPLE_TIME);
  const saved: Value[] = [];
  accumulator.save(0, (value) => saved.push(value));
  expect(saved).toEqual(/^(FIRST|LAST)/.test(call) ? [...stored, TUPLE_TIME] : stored);

  const expectLoaded = (group: number, values: Value[], version1Time?: number) => {
    accumulator.initGroup(group);
    accumulator.load(group, () => values.shift() as Value, version1Time);
    expect(values).toEqual([]);
    expect(accumulator.getResult(group)).toBe(accumulator.getResult(0));
  };
  expectLoaded(1, saved);
  expectLoaded(2, [...stored], TUPLE_TIME);
});

test("every aggregate has a case, and is labelled with its name of format version 1", () => {
  const storedNames = CASES.map(([call]) => call.split("(")[0]);
  expect(CASES.map(([call]) => bindAggregate(call).name)).toEqual(storedNames);
  expect(new Set(AGGREGATE_FUNCTIONS.keys())).toEqual(new Set(storedNames));
});

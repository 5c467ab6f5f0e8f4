import { expect, test } from "vitest";
import { planFile } from "../../support/plan.ts";
import { SelectHarness } from "./harness.ts";

const planQuery = (query: string) => planFile(`REGISTER STREAM s (r REAL, x DOUBLE); REGISTER QUERY q ${query}`, []);

test.each([
  ["r = 80.3", true],
  ["80.3 <> r", false],
  ["r > 80.3", false],
  ["r BETWEEN 1 AND 80.3", true],
  ["r IN (1, 2, 3.5, 4, NULL, 80.3)", true],
  ["r IN (0, NULL)", null],
  ["NULLIF(r, 80.3) IS NULL", true],
  ["CASE r WHEN 80.3 THEN 0.1 ELSE 0.2 END", 0.1],
  ["x = 80.3", true],
  ["CAST(r AS DOUBLE) > 80.3", true],
  ["CAST(16777217 AS REAL) = 16777217", true],
  ["CAST('Infinity' AS REAL) = 1e39 OR CAST(0 AS REAL) = 1e-60", false],
])("for the reading 80.3, %s is %s", (expression, expected) => {
  const harness = new SelectHarness(planQuery(`SELECT ${expression} FROM s`));
  expect(harness.step(1, { s: [[Math.fround(80.3), 80.3]] }).q).toEqual([[expected]]);
});

test("rounding a literal merges no aggregates, because saved state has one accumulator for each", () => {
  const { queries } = planQuery("SELECT MAX(NULLIF(r, 80.3)), MAX(NULLIF(r, 80.300001)) FROM s[UNBOUNDED]");
  expect(queries[0]).toMatchObject({ relation: { grouping: { aggregates: [{ name: "MAX" }, { name: "MAX" }] } } });
});

test("HAVING COUNT(*) = 0 selects an empty window", () => {
  const harness = new SelectHarness(planQuery("SELECT 'silent' FROM s[RANGE 5] HAVING COUNT(*) = 0"));
  harness.step(0, { s: [[1, 1]] });
  expect(harness.getContents("q")).toEqual([]);
  harness.step(5_000_000, {});
  expect(harness.getContents("q")).toEqual([["silent"]]);
});

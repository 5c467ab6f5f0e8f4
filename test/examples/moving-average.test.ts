import { testFunction } from "ogawa";
import { expect, test } from "vitest";
import MovingAverage from "../../functions/moving-average.js";

const columns = {
  inputs: [{ ts: "TIMESTAMP", sensor: "VARCHAR(16)", value: "DOUBLE" }],
  returns: { sensor: "VARCHAR(16)", mean: "DOUBLE" },
};
const ts = "2026-01-01T00:00:00Z";

test("averages each sensor's last readings, across a restart", async () => {
  const tester = await testFunction(MovingAverage, { ...columns, constants: [2] });
  expect(await tester.call(ts, [[ts, "boiler", 10]])).toEqual([["boiler", 10]]);
  expect(await tester.call(ts, [[ts, "pump", 1]])).toEqual([["pump", 1]]);
  await tester.restart();
  expect(await tester.call(ts, [[ts, "boiler", 20]])).toEqual([["boiler", 15]]);
  expect(await tester.call(ts, [[ts, "boiler", 40]])).toEqual([["boiler", 30]]);
});

test("rejects a size that is not positive", async () => {
  await expect(testFunction(MovingAverage, { ...columns, constants: [0] })).rejects.toThrow("positive integer");
});

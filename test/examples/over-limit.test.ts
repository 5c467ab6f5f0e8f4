import { testFunction } from "ogawa";
import { expect, test } from "vitest";
import OverLimit from "../../functions/over-limit.js";

const ts = "2026-01-01T00:00:00Z";

test("compares each reading with its sensor's latest limit", async () => {
  const tester = await testFunction(OverLimit, {
    inputs: [
      { ts: "TIMESTAMP", sensor: "VARCHAR(16)", value: "DOUBLE" },
      { sensor: "VARCHAR(16)", highest: "DOUBLE" },
    ],
    returns: { sensor: "VARCHAR(16)", value: "DOUBLE", highest: "DOUBLE" },
  });
  expect(await tester.call(ts, [[ts, "boiler", 99]], [])).toEqual([]);
  expect(await tester.call(ts, [[ts, "boiler", 99]], [["boiler", 90]])).toEqual([["boiler", 99, 90]]);
  expect(await tester.call(ts, [], [["boiler", 100]])).toEqual([]);
  await tester.restart();
  expect(await tester.call(ts, [[ts, "boiler", 100]])).toEqual([]);
  expect(await tester.call(ts, [[ts, "boiler", 101]])).toEqual([["boiler", 101, 100]]);
});

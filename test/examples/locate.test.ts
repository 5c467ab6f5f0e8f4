import { testFunction } from "ogawa";
import { expect, test, vi } from "vitest";
import Locate from "../../functions/locate.js";

const columns = {
  inputs: [{ ts: "TIMESTAMP", sensor: "VARCHAR(16)", value: "DOUBLE" }],
  returns: { sensor: "VARCHAR(16)", site: "VARCHAR", value: "DOUBLE" },
};
const ts = "2026-01-01T00:00:00Z";

test("adds each sensor's site", async () => {
  const locate = await testFunction(Locate, { ...columns, constants: ["sites.json"] });
  expect(await locate.call(ts, [[ts, "pump", 1]])).toEqual([["pump", "Cellar", 1]]);
  expect(await locate.call(ts, [[ts, "fan", 2]])).toEqual([["fan", "unknown", 2]]);
});

test("logs an error and continues if the file cannot be read", async () => {
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const locate = await testFunction(Locate, { ...columns, constants: ["missing.json"] });
  expect(await locate.call(ts, [[ts, "pump", 1]])).toEqual([["pump", "unknown", 1]]);
  expect(consoleError).toHaveBeenCalledWith(expect.stringContaining("ENOENT"));
});

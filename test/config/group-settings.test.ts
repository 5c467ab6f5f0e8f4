import { expect, test } from "vitest";
import { loadServerProperties, resolveGroupSettings } from "../../src/config/index.ts";
import { planFile } from "../support/plan.ts";

const STREAMS =
  "REGISTER STREAM a (v INT, ts TIMESTAMP, seen TIMESTAMP); REGISTER STREAM b (ts TIMESTAMP); REGISTER STREAM c (v INT);";

function resolveSettings(setStatements: string, requestProperties = {}, server = {}, streams = STREAMS) {
  return resolveGroupSettings(
    loadServerProperties("test", {}, server).properties,
    planFile(`${setStatements}\n${streams}`, []),
    requestProperties,
  );
}

const getTimeColumns = (setStatements: string) =>
  resolveSettings(setStatements).streams.map(({ timeColumn }) => timeColumn);

test("uses the first TIMESTAMP column as event time, unless overridden", () => {
  expect(getTimeColumns("")).toEqual([1, 0, undefined]);
  expect(getTimeColumns("SET stream.A.timestampPosition = SEEN;")).toEqual([2, 0, undefined]);
  expect(getTimeColumns("SET stream.timestampMode = Server; SET stream.b.timestampMode = DataSource;")).toEqual([
    undefined,
    0,
    undefined,
  ]);
});

test("does not apply group-level time properties to a stream without a TIMESTAMP column", () => {
  expect(getTimeColumns("SET stream.timestampMode = DataSource; SET stream.timestampPosition = ts;")).toEqual([
    1,
    0,
    undefined,
  ]);
});

test("rejects DataSource mode when no stream has a TIMESTAMP column", () => {
  expect(() => resolveSettings("SET stream.timestampMode = DataSource;", {}, {}, "REGISTER STREAM c (v INT);")).toThrow(
    "no stream has one",
  );
});

test("prefers stream-level values, then request properties, then SET, then server properties", () => {
  const setStatements = "SET stream.a.maxDelay = 1s; SET stream.maxDelay = 2s; SET querygroup.batchLinger = 5ms;";
  const server = { "stream.maxDelay": "9s", "querygroup.batchLinger": "9s", "stream.idleTimeout": "9s" };
  expect(resolveSettings(setStatements, { "stream.maxDelay": "3s" }, server)).toMatchObject({
    batchLinger: 5,
    streams: [{ maxDelay: 1000, idleTimeout: 9000 }, { maxDelay: 3000 }, { maxDelay: 3000 }],
  });
});

test("derives the delay from timestampAccuracy, unless maxDelay is set at an equally specific level", () => {
  const resolveFirstStream = (setStatements: string, server = {}) =>
    resolveSettings(setStatements, {}, server).streams[0];
  expect(resolveFirstStream("SET stream.timestampAccuracy = 'sec,5';", { "stream.maxDelay": "1s" })).toMatchObject({
    timestampGranularity: 1e6,
    maxDelay: 5000,
  });
  expect(resolveFirstStream("SET stream.timestampAccuracy = 'usec,500';")).toMatchObject({
    timestampGranularity: 1,
    maxDelay: 0.5,
  });
  expect(resolveFirstStream("SET stream.timestampAccuracy = 'msec,200'; SET stream.maxDelay = 1s;")).toMatchObject({
    timestampGranularity: 1000,
    maxDelay: 1000,
  });
  expect(resolveFirstStream("SET stream.a.timestampAccuracy = 'msec,200'; SET stream.maxDelay = 1s;")).toMatchObject({
    maxDelay: 200,
  });
});

test("ignores Hitachi keys", () => {
  expect(resolveSettings("SET stream.a.tupleLogMode = true;", { "querygroup.cqlFilePath": "x" }).ignoredKeys).toEqual([
    "stream.a.tupleLogMode",
    "querygroup.cqlFilePath",
  ]);
});

test.each([
  ["stream.timeZon = UTC", "Did you mean stream.timeZone?"],
  ["stream.a.maxDelai = 1s", "Did you mean stream.maxDelay?"],
  ["stream.a.batchLinger = 1s", "Did you mean querygroup.batchLinger?"],
  ["stream.aa.maxDelay = 1s", "Did you mean a?"],
  ["stream.maxDelay = 5", "must be auto, a duration"],
  ["engine.functionTimeout = 1s", "is a server property"],
  ["stream.c.timestampMode = DataSource", "c has none"],
  ["stream.c.timestampPosition = v", "c has none"],
  ["stream.a.timestampPosition = v", "no TIMESTAMP column of that name"],
  ["stream.timestampPosition = seen", "stream.b.timestampPosition sets it"],
])("rejects SET %s with its location", (setting, message) => {
  expect(() => resolveSettings(`\nSET ${setting};`)).toThrow(
    expect.objectContaining({
      code: "INVALID_PROPERTY",
      message: expect.stringContaining(message),
      details: expect.objectContaining({ line: 2, column: expect.any(Number) }),
    }),
  );
});

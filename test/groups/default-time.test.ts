// What users get with no property set, on a real store and engine with a manual clock. Times are in seconds.
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { toIsoTime } from "../support/server.ts";
import { READINGS, startTimedGroup } from "./timed-group.ts";

const ALERTS = "REGISTER QUERY alerts SELECT device, v FROM s WHERE v > 80;";
const COUNTS =
  "REGISTER QUERY counts RSTREAM (SELECT device, COUNT(*) AS n FROM s[RANGE 60 SLIDE 60] GROUP BY device);";
const SILENT = "REGISTER QUERY silent DSTREAM (SELECT DISTINCT device FROM s[RANGE 10 SECONDS]);";
const HOUR = 3600;

const sortRows = (rows: unknown[][]) => rows.map(String).sort();
const range = (start: number, end: number) => Array.from({ length: end - start }, (_, i) => start + i);

describe("many senders", () => {
  test("with skewed clocks, every reading counts, alerts do not wait, and every mean is exact", async () => {
    const run = await startTimedGroup(`${READINGS} ${ALERTS}
      REGISTER QUERY means RSTREAM (SELECT device, AVG(v) AS mean FROM s[RANGE 1 MINUTE SLIDE 1 MINUTE] GROUP BY device);`);
    const skews = range(0, 20).map((device) => (device === 7 ? -40 : (device - 10) / 10));
    const readings: number[][] = [];
    for (let second = 45; second < 195; second++) {
      // Ten devices send at a time.
      for (const devices of [range(0, 10), range(10, 20)]) {
        await run.advanceTo(second + devices[0] / 20);
        const tuples = devices.map((device) => [
          run.getNow() + skews[device],
          device,
          (second * 37 + device * 11) % 85,
        ]);
        await Promise.all(tuples.map((tuple) => run.post([tuple])));
        readings.push(...tuples);
      }
      if (second % 10 > 0) continue;
      expect(await run.readOutput("alerts")).toHaveLength(readings.filter(([, , v]) => v > 80).length);
    }
    await run.advanceTo(400);
    const windows = Map.groupBy(readings, ([time, device]) => String([60 * Math.floor(time / 60 + 1), device]));
    const means = Array.from(windows, ([key, tuples]) => [
      key,
      tuples.reduce((sum, [, , v]) => sum + v, 0) / tuples.length,
    ]);
    expect(sortRows(await run.readOutput("means"))).toEqual(sortRows(means));
    expect(await run.readSetAside()).toEqual([]);
    expect(run.group.getStatus()).toMatchObject({ warnings: [], streams: [{ accepted: 3000, queued: 0 }] });
  });

  test("an offline device's upload and a collector's retries count in every window that is not yet output", async () => {
    const run = await startTimedGroup(`${READINGS} ${COUNTS}`);
    for (let second = 0; second < 180; second++) {
      await run.advanceTo(second);
      const isOffline = second >= 30 && second < 90;
      await run.post([[second, 1, 0], ...(isOffline ? [] : [[second, 2, 0]])]);
      if (second === 90) await run.post(range(30, 90).map((time) => [time, 2, 0]));
      // The collector sends ten readings at a time, and retries every other batch after the next one.
      if (second % 20 === 19)
        for (const start of [second - 9, second - 19])
          await run.post(range(start, start + 10).map((time) => [time, 3, 0]));
    }
    await run.advanceTo(500);
    // The first retry has raised the delay to 24 s, so only the window that ended at 60 preceded the upload.
    const expected = [60, 120, 180].flatMap((end) =>
      [1, 2, 3].map((device) => [end, device, end === 60 && device === 2 ? 30 : 60]),
    );
    expect(sortRows(await run.readOutput("counts"))).toEqual(sortRows(expected));
    expect(await run.readSetAside()).toEqual(range(30, 60).map((time) => [time, 2, 0, "late", '["counts"]']));
    expect(run.group.getStatus().warnings).toEqual([expect.stringMatching(/30 late tuples .* stream.maxDelay = 60s/)]);
    expect((await run.replace(`SET stream.maxDelay = 60s; ${READINGS} ${COUNTS}`)).warnings).toEqual([]);
  });

  test("that send once a minute with skewed clocks all count once the delay has adapted", async () => {
    const run = await startTimedGroup(`${READINGS} ${COUNTS}`);
    for (const minute of range(1, 6)) {
      await run.advanceTo(60 * minute + 1);
      await run.post([[run.getNow(), 1, 0]]);
      await run.advanceTo(60 * minute + 35);
      await run.post([[run.getNow() - 40, 2, 0]]);
    }
    await run.group.flush();
    expect(await run.readSetAside()).toEqual([[55, 2, 0, "late", '["counts"]']]);
  });

  test("disorder within the delay changes no result", async () => {
    const queries = {
      tumbling: "RSTREAM (SELECT device, SUM(v), FIRST(v), LAST(v) FROM s[RANGE 5 SLIDE 5] GROUP BY device)",
      moving: "ISTREAM (SELECT MAX(v), COUNT(*) FROM s[RANGE 3])",
      latest: "ISTREAM (SELECT device, v FROM s[PARTITION BY device ROWS 1])",
      pairs: "ISTREAM (SELECT a.v, b.v AS w FROM s[NOW] a, s[RANGE 2] b WHERE a.device = b.device)",
      silent: "DSTREAM (SELECT DISTINCT device FROM s[RANGE 4])",
    };
    const statements = Object.entries(queries).map(([name, cql]) => `REGISTER QUERY ${name} ${cql};`);
    const createCql = (suffix: string) =>
      [READINGS, ...statements].join("").replace(/\b(s|tumbling|moving|latest|pairs|silent)\b/g, `$1${suffix}`);
    const run = await startTimedGroup(createCql("_sorted") + createCql("_shuffled"));
    const reading = fc.record({
      gap: fc.integer({ min: 1, max: 8 }),
      lag: fc.nat(40),
      device: fc.nat(2),
      v: fc.nat(9),
    });
    let time = -HOUR;
    for (const readings of await fc.sample(fc.array(reading, { minLength: 10, maxLength: 30 }), {
      seed: 3,
      numRuns: 8,
    })) {
      // One tuple that is 10 s late sets the delay. It is the same in both streams, and so are the tuples before it.
      time += 20;
      for (const stream of ["s_sorted", "s_shuffled"]) {
        await run.post([[time, 0, 0]], stream);
        await run.post([[time - 10, 0, 0]], stream);
      }
      const tuples = readings.map(({ gap, lag, device, v }) => {
        time += gap / 4;
        return { tuple: [time, device, v], arrival: time + lag / 4 };
      });
      await run.post(
        tuples.map(({ tuple }) => tuple),
        "s_sorted",
      );
      for (const { tuple } of tuples.toSorted((a, b) => a.arrival - b.arrival)) await run.post([tuple], "s_shuffled");
    }
    await run.group.flush(toIsoTime(time + 10));
    expect(run.group.getStatus().streams.map(({ late }) => late)).toEqual([1, 1]);
    for (const name of Object.keys(queries)) {
      const expected = await run.readOutput(`${name}_sorted`);
      expect(expected.length).toBeGreaterThan(20);
      expect(await run.readOutput(`${name}_shuffled`), name).toEqual(expected);
    }
  });
});

describe("stateless queries", () => {
  const VALID = "REGISTER QUERY valid SELECT device, v FROM s WHERE v >= 0;";
  const VALID_COUNTS = COUNTS.replace("s[", "valid[");

  test("evaluate old and future tuples on arrival, even behind a filter that a window also reads", async () => {
    const run = await startTimedGroup(`${READINGS} ${VALID} ${ALERTS.replace("FROM s", "FROM valid")} ${VALID_COUNTS}`);
    for (const time of [0, 600, -HOUR, -30]) await run.post([[time, 1, 90]]);
    expect((await run.readOutput("alerts")).map(([time]) => time)).toEqual([0, 600, -HOUR, -30]);
    await run.group.flush(toIsoTime(600));
    expect((await run.readOutput("valid")).map(([time]) => time)).toEqual([-HOUR, -30, 0, 600]);
  });

  test.each([
    ["gains a stateful reader", VALID, VALID + VALID_COUNTS],
    ["loses its stateful reader", VALID + VALID_COUNTS, VALID],
    ["gets a fixed delay", VALID, `SET stream.maxDelay = 50s; ${VALID}`],
    ["loses its fixed delay", `SET stream.maxDelay = 50s; ${VALID}`, VALID],
    ["is changed", VALID, VALID.replace(">= 0", "> -1")],
    ["is renamed", VALID.replace("valid", "before"), VALID],
  ])("output each queued tuple once when the query %s", async (_, before, after) => {
    const run = await startTimedGroup(`SET querygroup.batchLinger = off; ${READINGS} ${SILENT} ${before}`);
    for (const [time, v] of [
      [-50, 1],
      [-90, 2],
      [-20, 3],
      [-10, 4],
    ])
      await run.post([[time, 1, v]]);
    await run.replace(`SET querygroup.batchLinger = off; ${READINGS} ${SILENT} ${after}`);
    await run.post([
      [-20, 1, 5],
      [-10, 1, 6],
      [-5, 1, 7],
    ]);
    await run.restart();
    await run.group.flush();
    expect((await run.readOutput("valid")).map(([, , v]) => v).sort()).toEqual(range(1, 8));
  });

  test("keep ordered input in order when the delay becomes automatic", async () => {
    const run = await startTimedGroup(`SET stream.maxDelay = 50s; ${READINGS} ${VALID}`);
    await run.post([
      [-3, 1, 1],
      [-2, 1, 2],
    ]);
    await run.replace(READINGS + VALID);
    await run.post([[-1, 1, 3]]);
    await run.advanceTo(60);
    expect((await run.readOutput("valid")).map(([, , v]) => v)).toEqual([1, 2, 3]);
  });

  test("resume at a failed tuple after a skip or a fix, and the other queries see all tuples", async () => {
    const createCql = (type: string) => `${READINGS} ${COUNTS} REGISTER QUERY q SELECT CAST(v AS ${type}) AS v FROM s;`;
    const run = await startTimedGroup(createCql("TINYINT"));
    await run.post([
      [-9, 1, 1],
      [-8, 1, 200],
      [-7, 1, 3],
      [-6, 1, 400],
      [-5, 1, 5],
    ]);
    await expect(run.group.flush()).rejects.toMatchObject({ details: { blocked: { time: toIsoTime(-8) } } });
    await run.group.start(true);
    await expect(run.group.waitUntilEvaluated()).rejects.toMatchObject({
      details: { blocked: { time: toIsoTime(-6) } },
    });
    await run.replace(createCql("INT"));
    await run.group.flush(toIsoTime(0));
    expect((await run.readOutput("q")).map(([, v]) => v)).toEqual([1, 3, 400, 5]);
    expect(await run.readSetAside()).toEqual([[-8, 1, 200, "skipped"]]);
    expect(await run.readOutput("counts")).toEqual([[0, 1, 5]]);
  });
});

test("only the late tuples that a query could not take are set aside, with all columns", async () => {
  const run = await startTimedGroup(`${READINGS}
    REGISTER QUERY positive SELECT device FROM s WHERE v > 0;
    REGISTER QUERY Latest SELECT device FROM positive[PARTITION BY device ROWS 1];
    REGISTER QUERY recent SELECT device FROM s[RANGE 5] WHERE device = 4;`);
  await run.post([
    [-10, 1, 1],
    [-10, 3, 1],
    [-10, 4, 1],
  ]);
  await run.group.flush();
  expect(
    await run.post([
      [-20, 1, 7],
      [-20, 2, 8],
      [-20, 3, 0],
      [-20, 4, 9],
    ]),
  ).toMatchObject({ accepted: 4, late: 4 });
  await run.restart();
  expect(await run.readSetAside()).toEqual([
    [-20, 1, 7, "late", '["Latest"]'],
    [-20, 4, 9, "late", '["Latest","recent"]'],
  ]);
  expect(run.group.getStatus().warnings).toEqual([expect.stringMatching(/2 late tuples .* stream.maxDelay = 10s/)]);
});

describe("silence", () => {
  const readThrough = (query: string) => `REGISTER QUERY f ${query}; ${(SILENT + COUNTS).replaceAll("s[", "f[")}`;

  test.each([
    ["read the stream", `${SILENT} ${COUNTS}`],
    ["read one filter", readThrough("SELECT * FROM s")],
    ["read one deduplication", readThrough("ISTREAM (SELECT DISTINCT ts, device FROM s[RANGE 30])")],
    [
      "read one lookup in a relation with an absence query",
      `REGISTER QUERY recent SELECT DISTINCT device FROM s[RANGE 10]; REGISTER QUERY gone DSTREAM (SELECT * FROM recent);
      ${readThrough("ISTREAM (SELECT s.device FROM s[NOW] LEFT JOIN recent ON s.device = recent.device)")}`,
    ],
    [
      "feed one query",
      `${SILENT} ${COUNTS} REGISTER QUERY merged ISTREAM (SELECT device FROM silent[NOW] UNION ALL SELECT device FROM counts[NOW]);`,
    ],
  ])("reports an absence on time, and closes no window sooner, when both %s", async (_, queries) => {
    const run = await startTimedGroup(READINGS + queries);
    await run.advanceTo(55);
    await run.post([[55, 1, 0]]);
    await run.advanceTo(65.9);
    expect(await run.readOutput("silent")).toEqual([]);
    await run.advanceTo(66);
    expect(await run.readOutput("silent")).toEqual([[65, 1]]);
    await run.advanceTo(174);
    await run.restart();
    await run.post(range(56, 174).map((time) => [time, 1, 0]));
    await run.advanceTo(294);
    expect(await run.readOutput("counts")).toEqual([
      [60, 1, 5],
      [120, 1, 60],
      [180, 1, 54],
    ]);
    expect(await run.readSetAside()).toEqual([]);
  });

  test("closes only the windows that have tuples, so the upload after a long outage fills its own", async () => {
    const run = await startTimedGroup(`${READINGS} REGISTER QUERY hourly SELECT COUNT(*) FROM s[RANGE 1 HOUR];
      REGISTER QUERY counts RSTREAM (SELECT COUNT(*) AS n FROM s[RANGE 60 SLIDE 60]);`);
    await run.advanceTo(1);
    await run.post([[1, 1, 0]]);
    await run.advanceTo(120.9);
    expect(await run.readOutput("counts")).toEqual([]);
    await run.advanceTo(2 * HOUR);
    expect(await run.readOutput("counts")).toEqual([[60, 1]]);
    await run.restart();
    await run.post([
      [70, 1, 0],
      [80, 1, 0],
      [130, 1, 0],
      [180, 1, 0],
    ]);
    await run.group.flush();
    expect(await run.readOutput("counts")).toEqual([
      [60, 1],
      [120, 2],
      [180, 1],
    ]);
    expect(await run.readSetAside()).toEqual([]);
  });

  test("expires no tuple of a join, so the upload after an outage finds its matches", async () => {
    const run = await startTimedGroup(`${READINGS}
      REGISTER QUERY q ISTREAM (SELECT a.v, b.v AS w FROM s[RANGE 10] a, s[RANGE 10] b WHERE a.v < b.v)`);
    await run.post([[0, 1, 1]]);
    await run.advanceTo(300);
    await run.post([[5, 1, 2]]);
    await run.group.flush();
    expect(await run.readOutput("q")).toEqual([[5, 1, 2]]);
  });

  test("that has closed a window gives a warning with a delay that outlasts it, also after a restart", async () => {
    const run = await startTimedGroup(READINGS + COUNTS);
    await run.post([[0, 1, 0]]);
    await run.advanceTo(300);
    await run.restart();
    await run.post([[50, 1, 0]]);
    await run.group.flush();
    expect(run.group.getStatus().warnings).toEqual([expect.stringContaining("stream.maxDelay = 250s")]);
  });

  test("follows a fast sender whose tuple became due while the group was stopped", async () => {
    const run = await startTimedGroup(READINGS + SILENT);
    await run.post([[1, 1, 0]]);
    await run.group.stop();
    await run.advanceTo(200);
    await run.group.start(false);
    await run.advanceTo(211);
    expect(await run.readOutput("silent")).toEqual([[11, 1]]);
  });

  test.each([
    ["EXCEPT", "ISTREAM (SELECT device FROM s[UNBOUNDED] EXCEPT SELECT device FROM s[RANGE 10])"],
    [
      "LEFT JOIN",
      "ISTREAM (SELECT a.device FROM s[ROWS 1] a LEFT JOIN s[RANGE 10] b ON a.device = b.device WHERE b.v IS NULL)",
    ],
    ["HAVING", "ISTREAM (SELECT COUNT(*) + 1 AS n FROM s[RANGE 10] HAVING COUNT(*) = 0)"],
    ["DSTREAM of a relation query", "DSTREAM (SELECT device FROM recent)"],
  ])("reports an absence that is written with %s", async (_, query) => {
    const run = await startTimedGroup(
      `${READINGS} REGISTER QUERY recent SELECT device FROM s[RANGE 10]; REGISTER QUERY q ${query}`,
    );
    await run.post([[0, 1, 0]]);
    await run.advanceTo(11);
    expect(await run.readOutput("q")).toEqual([[10, 1]]);
  });

  test("follows the sender's clock, also across a restart, and never moves historical data", async () => {
    const run = await startTimedGroup(
      `${READINGS} ${SILENT} ${(READINGS + SILENT).replace(/\b(s|silent)\b/g, "$1_old")}`,
    );
    await run.post([[-40, 1, 0]]);
    await run.post([[-121, 1, 0]], "s_old");
    await run.advanceTo(5);
    await run.restart();
    await run.advanceTo(15.9);
    expect(await run.readOutput("silent")).toEqual([]);
    await run.advanceTo(16);
    expect(await run.readOutput("silent")).toEqual([[-30, 1]]);
    await run.advanceTo(HOUR);
    expect(await run.readOutput("silent_old")).toEqual([]);
  });

  const JOIN = `${READINGS} REGISTER STREAM r (ts TIMESTAMP, device INT, v INT);
    REGISTER QUERY q ISTREAM (SELECT s.v, r.v AS w FROM s[NOW] LEFT JOIN r[ROWS 1] ON s.device = r.device);`;

  test("lets a live stream pass a silent one, whose delay then adapts", async () => {
    const run = await startTimedGroup(JOIN);
    await run.post([[0, 1, 1]]);
    await run.advanceTo(2);
    expect(await run.readOutput("q")).toEqual([[0, 1, null]]);
    expect(await run.post([[-8, 1, 7]], "r")).toMatchObject({ late: 1 });
    await run.advanceTo(10);
    await run.post([[10, 1, 2]]);
    await run.advanceTo(17);
    expect(await run.post([[9, 1, 8]], "r")).toMatchObject({ late: 0 });
    await run.advanceTo(31);
    expect(await run.readOutput("q")).toEqual([
      [0, 1, null],
      [10, 2, 8],
    ]);
  });

  test("lets a live stream pass a silent one when a fixed delay covers a very slow sender", async () => {
    const run = await startTimedGroup(`SET stream.s.maxDelay = 200s; ${JOIN}`);
    for (const time of range(0, 5).map((i) => 60 * i)) {
      await run.advanceTo(time);
      await run.post([[time, 1, 1]]);
      await run.post([[time - 150, 2, 2]]);
    }
    expect((await run.readOutput("q")).map(([time]) => time)).toEqual([-150, -90, -30, 0, 30]);
  });

  test("reports an absence when only the stream with the newest tuple has a fixed idleTimeout", async () => {
    const run = await startTimedGroup(`SET stream.s.idleTimeout = 20s; ${JOIN} ${SILENT}`);
    await run.post([[0, 1, 1]]);
    await run.advanceTo(19);
    expect(await run.readOutput("silent")).toEqual([]);
    await run.advanceTo(20);
    expect(await run.readOutput("silent")).toEqual([[10, 1]]);
  });

  test("waits for every part of the second file of a slow bulk load", async () => {
    const run = await startTimedGroup(JOIN);
    await run.post([
      [-HOUR, 1, 1],
      [0, 1, 2],
    ]);
    for (const part of range(1, 5)) {
      await run.advanceTo(60 * part);
      expect(await run.post([[600 * part - HOUR, 1, part]], "r")).toMatchObject({ late: 0 });
    }
  });

  test("waits for the second file of a bulk load that reaches the present", async () => {
    const run = await startTimedGroup(JOIN);
    await run.post([
      [-HOUR, 1, 1],
      [0, 1, 2],
    ]);
    await run.advanceTo(60);
    await run.post(
      [
        [-2 * HOUR, 1, 7],
        [-10, 1, 8],
      ],
      "r",
    );
    await run.advanceTo(63);
    expect(await run.readOutput("q")).toEqual([
      [-HOUR, 1, 7],
      [0, 2, 8],
    ]);
  });
});

test("a flush leaves queued, and counts, the tuples that are more than 5 seconds ahead", async () => {
  const run = await startTimedGroup(`${READINGS} REGISTER QUERY q ISTREAM (SELECT SUM(v) FROM s[UNBOUNDED])`);
  await run.post([
    [0, 1, 1],
    [4, 1, 2],
    [6, 1, 4],
    [600, 1, 8],
  ]);
  expect(await run.group.flush()).toMatchObject({ queued: 2, warnings: [] });
  expect(await run.readOutput("q")).toEqual([
    [0, 1],
    [4, 3],
  ]);
  const status = await run.group.flush(toIsoTime(600));
  expect(status).toMatchObject({
    queued: undefined,
    warnings: [expect.stringContaining("600s ahead of the server's clock")],
  });
});

test.each([
  ["RSTREAM (SELECT COUNT(*) AS n FROM s[RANGE 10 SLIDE 10])", [1, 0, 1, 0]],
  ["RSTREAM[10] (SELECT v FROM s[ROWS 1])", [2, 2]],
])("a gap after a reading from 1970 blocks before any row, and a skip jumps it: %s", async (query, expectedValues) => {
  const run = await startTimedGroup(`${READINGS} REGISTER QUERY q ${query}`);
  const send = (time: string, v: number) => run.send("s", [[time, 1, v]]);
  await send("1970-01-01T00:00:05Z", 1);
  const { blocked } = await send(toIsoTime(-25), 2);
  expect(blocked?.message).toContain(`between 1970-01-01T00:00:05.000Z and ${toIsoTime(-25)}`);
  expect(await run.readOutput("q")).toEqual([]);
  await run.restart();
  expect(await run.group.start(true)).toMatchObject({ state: "running", reset: [] });
  await run.group.flush(toIsoTime(-10));
  expect((await run.readOutput("q")).map(([, v]) => v)).toEqual(expectedValues);
});

describe("a step of the server's clock", () => {
  const CQL = "REGISTER STREAM s (v INT); REGISTER QUERY q DSTREAM (SELECT v FROM s[RANGE 10]);";

  test("has no effect if it is brief", async () => {
    const run = await startTimedGroup(CQL);
    run.clock.step(9 * HOUR * 1000);
    await run.send("s", [[1]]);
    await run.advanceTo(4);
    run.clock.step(-9 * HOUR * 1000);
    await run.restart();
    await run.advanceTo(10);
    expect(await run.readOutput("q")).toEqual([[10, 1]]);
    expect(run.group.getStatus().warnings).toEqual([]);
  });

  test("that persists is not silence, and closes no event-time window", async () => {
    const run = await startTimedGroup(`${READINGS} ${COUNTS.replaceAll("60", "100")}`);
    run.clock.step(9 * HOUR * 1000);
    for (const time of [0, 30, 70, 100]) {
      await run.advanceTo(time);
      await run.post([[time, 1, 0]]);
    }
    await run.group.flush();
    expect(await run.readOutput("counts")).toEqual([[100, 1, 3]]);
  });

  test("that is undone after a long time freezes no window, and the status reports the lead", async () => {
    const run = await startTimedGroup(CQL);
    run.clock.step(9 * HOUR * 1000);
    await run.advanceTo(100);
    await run.send("s", [[1]]);
    run.clock.step(-9 * HOUR * 1000);
    await run.advanceTo(200);
    await run.restart();
    await run.send("s", [[2]]);
    await run.advanceTo(212);
    expect((await run.readOutput("q")).map(([, v]) => v)).toEqual([1, 2]);
    expect(run.group.getStatus().warnings).toEqual([
      expect.stringMatching(/"s" is 5\d\dm ahead of the server's clock/),
    ]);
  });
});

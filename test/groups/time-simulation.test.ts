// Runs random histories of live senders, disorder, silence, clock steps, crashes and replacements. A crash restarts the
// timeouts, so results may differ from a fault-free run. Instead, each tuple must be counted once or set aside by name.
// SIMULATION_HISTORIES sets the number of histories, and SIMULATION_SEED the first seed.
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { READINGS, startTimedGroup } from "./timed-group.ts";

/** Each tuple has a unique `v`, and each query outputs it once. */
const QUERIES = {
  valid: "SELECT device, v FROM s WHERE v > 0",
  alerts: "SELECT v FROM valid",
  all: "ISTREAM (SELECT v FROM s[UNBOUNDED] GROUP BY v)",
  expired: "DSTREAM (SELECT v FROM s[RANGE 10])",
  tumbling: "RSTREAM (SELECT v FROM s[RANGE 20 SLIDE 20] GROUP BY v)",
  joined: "ISTREAM (SELECT s.v FROM s[NOW] LEFT JOIN r[ROWS 1] ON s.device = r.device)",
  lookup: "ISTREAM (SELECT s.v FROM s[NOW] LEFT JOIN recent ON s.v = recent.v)",
  lookupTumbling: "RSTREAM (SELECT v FROM lookup[RANGE 20 SLIDE 20] GROUP BY v)",
};
const version = fc.record({
  maxDelay: fc.constantFrom("auto", "auto", "0s", "15s"),
  idleTimeout: fc.constantFrom("auto", "auto", "5s"),
  batchLinger: fc.constantFrom("10ms", "off"),
  hasReader: fc.boolean(),
  /** The name of the query that names a clock. */
  absenceName: fc.constantFrom("gone", "missing"),
});
const createCql = ({ maxDelay, idleTimeout, batchLinger, hasReader, absenceName }: Record<string, unknown>) =>
  `SET stream.maxDelay = ${maxDelay}; SET stream.maxAutoDelay = 30s;
  SET stream.s.idleTimeout = ${idleTimeout}; SET querygroup.batchLinger = ${batchLinger};
  ${READINGS} ${READINGS.replace(" s ", " r ")}
  REGISTER QUERY ${absenceName} DSTREAM (SELECT DISTINCT device FROM s[RANGE 3]);
  REGISTER QUERY recent SELECT v FROM s[RANGE 7];
  REGISTER QUERY left_recent DSTREAM (SELECT v FROM recent);
  ${Object.entries(QUERIES)
    .map(([name, cql]) => `REGISTER QUERY ${name} ${cql};`)
    .join("")}
  REGISTER QUERY merged ISTREAM (SELECT v FROM expired[NOW] UNION ALL SELECT v FROM tumbling[NOW]);
  ${hasReader ? "REGISTER QUERY reader SELECT COUNT(*) FROM valid[RANGE 5];" : ""}`;

const lag = fc.oneof({ weight: 3, arbitrary: fc.nat(2) }, fc.nat(25), fc.constantFrom(-8, 50, 4000));
const step = fc.record({
  elapsed: fc.oneof({ weight: 4, arbitrary: fc.nat(3) }, fc.constantFrom(12, 45)),
  stream: fc.constantFrom("s", "s", "s", "r"),
  lags: fc.array(lag, { minLength: 1, maxLength: 4 }),
  event: fc.constantFrom(
    "none",
    "none",
    "none",
    "crash",
    "crash",
    "killRunner",
    "restart",
    "replace",
    "flush",
    "clockStep",
  ),
  delayIterations: fc.oneof(fc.nat(5), fc.nat(40)),
  clockStep: fc.constantFrom(-32_400, -20, 20, 32_400),
  /** A step takes effect after 60 s. */
  stepDuration: fc.constantFrom(4, 4, 70),
  version,
});
const history = fc.record({
  version,
  checkpointInterval: fc.constantFrom(1, 5000, Infinity),
  steps: fc.array(step, { minLength: 6, maxLength: 16 }),
});

const firstSeed = Number(process.env.SIMULATION_SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.SIMULATION_HISTORIES ?? 25) }, (_, i) => firstSeed + i);

test.each(seeds)("each query counts each tuple once, or sets it aside (seed %i)", async (seed) => {
  const [{ version, checkpointInterval, steps }] = await fc.sample(history, { seed, numRuns: 1, unbiased: true });
  const run = await startTimedGroup(createCql(version), { "engine.checkpointInterval": checkpointInterval });
  const sentTimes = new Map<number, number>();
  const observedRows = new Map<string, number[][]>();
  const readLogs = async () => {
    for (const name of [...Object.keys(QUERIES), "merged", "s"]) {
      const previousRows = observedRows.get(name) ?? [];
      observedRows.set(name, await (name === "s" ? run.readSetAside() : run.readOutput(name)));
      expect(observedRows.get(name)?.slice(0, previousRows.length), name).toEqual(previousRows);
    }
  };

  for (const [index, step] of steps.entries()) {
    const { elapsed, stream, lags, event, delayIterations, clockStep, stepDuration, version } = step;
    await run.clock.advance(elapsed * 1000);
    const tuples = lags.map((lag, i) => [run.getNow() - lag, i % 2, 1 + 10 * index + i]);
    if (stream === "s") for (const [time, , v] of tuples) sentTimes.set(v, time);
    const firstAttempt = run.post(tuples, stream, `key${index}`).catch(() => undefined);
    for (let i = 0; i < delayIterations; i++) await setImmediate();
    if (event === "crash") await run.crash();
    if (event === "killRunner") run.launchRunner.mock.results.at(-1)?.value.kill();
    if (event === "restart") await run.restart();
    if (event === "replace") await run.replace(createCql(version));
    if (event === "flush") await run.group.flush();
    if (event === "clockStep") {
      await firstAttempt;
      run.clock.step(clockStep * 1000);
      await run.clock.advance(stepDuration * 1000);
      run.clock.step(-clockStep * 1000);
      if (stepDuration > 60) await run.clock.advance(stepDuration * 1000);
    }
    await firstAttempt;
    await run.post(tuples, stream, `key${index}`);
    await readLogs();
  }
  // One last live tuple, after which only silence moves time.
  await run.clock.advance(10_000);
  await run.post([[run.getNow(), 0, 1000]]);
  sentTimes.set(1000, run.getNow());
  await run.clock.advance(150_000);
  await readLogs();

  for (const name of Object.keys(QUERIES)) {
    const rows = observedRows.get(name) as number[][];
    const omitted = observedRows.get("s")?.filter((row) => JSON.parse(String(row.at(-1))).includes(name)) ?? [];
    const values = [...rows.map((row) => row.at(-1) as number), ...omitted.map(([, , v]) => v)];
    expect(
      values.sort((a, b) => a - b),
      name,
    ).toEqual([...sentTimes.keys()]);
  }
  const getExpectedTimes = (name: string, toOutputTime: (time: number) => number) =>
    observedRows.get(name)?.map(([, v]) => [toOutputTime(sentTimes.get(v) as number), v]);
  expect(observedRows.get("alerts")).toEqual(getExpectedTimes("alerts", (time) => time));
  expect(observedRows.get("expired")).toEqual(getExpectedTimes("expired", (time) => time + 10));
  expect(observedRows.get("tumbling")).toEqual(getExpectedTimes("tumbling", (time) => 20 * Math.floor(time / 20 + 1)));
  const getValues = (...names: string[]) => names.flatMap((name) => observedRows.get(name)?.map(([, v]) => v)).sort();
  expect(getValues("merged")).toEqual(getValues("expired", "tumbling"));
  expect(run.group.getStatus().streams.map(({ queued }) => queued)).toEqual([0, 0]);
});

// Runs random histories on the real manager, engine and store: once without faults, and once with faults injected at
// random times. SIMULATION_HISTORIES sets their number, and SIMULATION_SEED the first seed.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { pino } from "pino";
import { afterAll, expect, it, vi } from "vitest";
import { OgawaError } from "../../src/common/errors.ts";
import { loadServerProperties } from "../../src/config/index.ts";
import { encodeRelation } from "../../src/formats/relation-encoder.ts";
import { GroupManager } from "../../src/groups/group-manager.ts";
import type { RunnerProcess } from "../../src/runner/host/runner-process.ts";
import { initDataDirectory } from "../../src/store/lmdb/data-directory.ts";
import { LmdbStore } from "../../src/store/lmdb/lmdb-store.ts";
import { launchInProcess } from "../support/in-process-runner.ts";
import { toIsoTime } from "../support/server.ts";
import { readRows } from "./timed-group.ts";

// Without memoization, the same few files would be bundled and imported thousands of times.
const memoize = vi.hoisted(() => <A extends unknown[], R>(compute: (...args: A) => R) => {
  const cache = new Map<string, R>();
  return (...args: A) =>
    cache.get(JSON.stringify(args)) ?? cache.set(JSON.stringify(args), compute(...args)).get(JSON.stringify(args));
});
vi.mock(import("../../src/functions/bundling/bundler.ts"), async (importOriginal) => ({
  bundleFunction: memoize((await importOriginal()).bundleFunction),
}));
vi.mock(import("../../src/functions/runtime/bundle-loader.ts"), async (importOriginal) => ({
  loadFunction: memoize((await importOriginal()).loadFunction),
}));

// The clock stands still, so that no timeout makes two runs differ. time-simulation.test.ts moves it.
vi.mock(import("../../src/common/clock.ts"), () => ({ getServerTimeMs: () => Date.UTC(2026, 1, 1) }));
// The monotonic clock runs at 1% speed, because a long pause with a fixed server's clock would count as a step.
const getRealTimeMs = performance.now.bind(performance);
performance.now = () => getRealTimeMs() / 100;

const home = mkdtempSync(join(tmpdir(), "ogawa-test-"));
afterAll(() => rmSync(home, { recursive: true }));

const [POISON_TO_SKIP, POISON_TO_FIX] = [13, 14];
const createTotalSource = (factor: number, poisons: number[]) => `export default class {
  state = { total: 0 };
  executeStreamFunc(inputs) {
    for (const [, , v] of inputs[0]) {
      this.state.total += v * ${factor};
      if ([${poisons}].includes(v)) throw new Error("poison " + v);
    }
    return [[this.state.total + 1000 * inputs[1].length]];
  }
}`;
const FUNCTIONS = {
  "total.ts": createTotalSource(1, [POISON_TO_SKIP, POISON_TO_FIX]),
  "fixed.ts": createTotalSource(10, [POISON_TO_SKIP]),
  "private.ts":
    "export default class { #n = 0; async executeStreamFunc(inputs) { return [[this.#n += inputs.flat().length]]; } }",
  "random.ts": `export default class { state = null;
    executeStreamFunc() { return Array.from({ length: 1 + Math.random() * 3 }, () => [Math.floor(Math.random() * 1e9)]); } }`,
};
mkdirSync(join(home, "functions"));
for (const [file, text] of Object.entries(FUNCTIONS)) writeFileSync(join(home, "functions", file), text);

const createCql = ({ file, rows, delay }: { file: string; rows: number; delay: string }) => `
  SET querygroup.batchLinger = off; SET stream.maxDelay = ${delay}; SET stream.maxAutoDelay = 1h;
  REGISTER STREAM s (ts TIMESTAMP, k INT, v INT); REGISTER STREAM r (ts TIMESTAMP, k INT, v INT);
  REGISTER STREAM limits (k INT, v INT); REGISTER STREAM isolated (ts TIMESTAMP, k INT, v INT);
  REGISTER FUNCTION t.total RETURNS (n INT) FROM '${file}';
  REGISTER FUNCTION t.private RETURNS (n INT) FROM 'private.ts';
  REGISTER FUNCTION t.random RETURNS (n INT) FROM 'random.ts';
  REGISTER QUERY total $*t.total(s, limits);
  REGISTER QUERY counted $*t.private(s, r);
  REGISTER QUERY random $*t.random(s);
  REGISTER QUERY expired DSTREAM (SELECT n FROM random[RANGE 2]);
  REGISTER QUERY sums SELECT k, SUM(v) AS v FROM s[ROWS ${rows}] GROUP BY k;
  REGISTER QUERY joined ISTREAM (SELECT a.k, a.v, b.v AS w FROM sums a, r[RANGE 3] b WHERE a.k = b.k);
  REGISTER QUERY retracted DSTREAM (SELECT n FROM total[NOW]);
  REGISTER QUERY failing ISTREAM (SELECT CAST(CASE WHEN SUM(v) = 7 THEN 'x' ELSE '1' END AS INT) + MAX(v) AS n FROM r[RANGE 2]);
  REGISTER QUERY alerts SELECT k, CAST(v * 10 AS TINYINT) AS v FROM isolated WHERE v > 1;
  REGISTER QUERY bars RSTREAM (SELECT k, COUNT(*) AS n FROM isolated[RANGE 2 SLIDE 2] GROUP BY k);`;
const DETERMINISTIC_QUERIES = ["total", "counted", "joined", "retracted", "failing", "alerts", "bars"];
const STREAMS = ["s", "r", "limits", "isolated"];

const smallInteger = (max: number) => fc.integer({ min: 0, max });
const tupleValue = fc.oneof({ weight: 15, arbitrary: smallInteger(6) }, fc.constantFrom(POISON_TO_SKIP, POISON_TO_FIX));
const sendAction = fc.record({
  kind: fc.constant("send" as const),
  stream: fc.constantFrom("s", "r", ...STREAMS),
  rows: fc.array(fc.tuple(smallInteger(3), smallInteger(2), tupleValue), { minLength: 1, maxLength: 4 }),
});
const action = fc.oneof(
  { weight: 10, arbitrary: sendAction },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant("heartbeat" as const), stream: fc.constantFrom("s", "r") }) },
  fc.record({ kind: fc.constant("flush" as const) }),
  fc.record({
    kind: fc.constant("replace" as const),
    file: fc.constantFrom("total.ts", "fixed.ts"),
    rows: fc.constantFrom(2, 3),
  }),
);
const fault = fc.record({
  kind: fc.constantFrom("none", "none", "none", "crash", "crash", "killRunner", "restart", "stop"),
  delayIterations: fc.oneof(smallInteger(5), smallInteger(60)),
});
const history = fc.record({
  delay: fc.constantFrom("0s", "1s", "auto"),
  checkpointInterval: fc.constantFrom(0.01, 0.05, Infinity),
  steps: fc.array(fc.record({ action, fault, elapsed: smallInteger(2) }), { minLength: 4, maxLength: 14 }),
});
type History = typeof history extends fc.Arbitrary<infer T> ? T : never;
type Step = History["steps"][number];

/** A server, and a client that retries each request until it succeeds, and unblocks the group when necessary. */
class Simulation {
  manager!: GroupManager;
  runners: RunnerProcess[] = [];
  readonly dataDirectory = mkdtempSync(join(home, "data-"));
  readonly observedRows = new Map<string, unknown[][]>();
  version: Parameters<typeof createCql>[0];

  constructor(
    delay: string,
    readonly checkpointInterval: number,
  ) {
    this.version = { file: "total.ts", rows: 2, delay };
  }

  get group() {
    return this.manager.get("g");
  }

  async startServer() {
    await initDataDirectory(this.dataDirectory);
    const defaults = loadServerProperties(home, {}, {}).properties;
    const properties = { ...defaults, "engine.checkpointInterval": this.checkpointInterval };
    const launch: typeof launchInProcess = (options) => this.runners[this.runners.push(launchInProcess(options)) - 1];
    const store = new LmdbStore(this.dataDirectory, 0, async () => {});
    this.manager = await GroupManager.create(store, {
      home,
      properties,
      log: pino({ level: "silent" }),
      launchRunner: launch,
    });
  }

  register() {
    return this.manager.register("g", { cql: createCql(this.version) }, { start: true, replace: true });
  }

  async crash() {
    await this.group.close(new OgawaError("UNAVAILABLE", "The server was killed."));
    for (const runner of this.runners.splice(0)) runner.kill();
    await this.manager.close();
    await this.startServer();
  }

  async injectFault({ kind, delayIterations }: Step["fault"]) {
    for (let i = 0; i < delayIterations && kind !== "none"; i++) await setImmediate();
    if (kind === "killRunner") this.runners.at(-1)?.kill();
    if (kind === "crash") await this.readAllLogs().then(() => this.crash());
    if (kind === "restart") await this.manager.close().then(() => this.startServer());
    if (kind === "stop") await this.manager.stop("g").then(() => this.manager.start("g", { skip: false }));
  }

  async retryRequest(request: () => Promise<unknown>) {
    for (const deadline = getRealTimeMs() + 60_000; getRealTimeMs() < deadline;) {
      try {
        return await request();
      } catch (error) {
        const { code } = error as OgawaError;
        if (code === "GROUP_BLOCKED") await this.retryRequest(() => this.unblock());
        else if (["UNAVAILABLE", "GROUP_STOPPED", "NOT_FOUND"].includes(code)) await setImmediate();
        else throw error;
      }
    }
    throw new Error("The request did not succeed within 60 s");
  }

  async unblock() {
    const { blocked } = this.group.getStatus();
    if (!blocked) return;
    if (blocked.message.includes(`poison ${POISON_TO_FIX}`)) {
      this.version.file = "fixed.ts";
      await this.register();
    } else {
      await this.manager.start("g", { skip: blocked.code !== "FUNCTION_EXITED" });
    }
  }

  async performAction({ action }: Step, key: number, now: number) {
    if (action.kind === "send") {
      const rows = action.rows.map(([offset, k, v]) =>
        action.stream === "limits" ? [k, v] : [toIsoTime(now + offset), k, v],
      );
      const request = {
        body: Buffer.from(JSON.stringify(rows)),
        setAsideInvalid: false,
        simultaneous: false,
        flush: false,
      };
      await this.retryRequest(() => this.group.ingest(action.stream, { ...request, idempotencyKey: `key${key}` }));
    } else if (action.kind === "heartbeat") {
      await this.retryRequest(() => this.group.heartbeat(action.stream, toIsoTime(now)));
    } else {
      await this.retryRequest(() => this.group.flush());
      if (action.kind === "flush") return;
      Object.assign(this.version, { file: action.file, rows: action.rows });
      await this.retryRequest(() => this.register());
    }
  }

  /** Also asserts that no row has changed since it was last read. */
  async readAllLogs() {
    const logs = [
      ...[...DETERMINISTIC_QUERIES, "random", "expired"].map((name) => [name, this.group.getOutputLog(name)] as const),
      ...STREAMS.map((name) => [name, this.group.getSetAsideLog(name)] as const),
    ];
    for (const [name, log] of logs) {
      const [previousRows, rows] = [this.observedRows.get(name) ?? [], await readRows(log)];
      expect(rows.slice(0, previousRows.length), name).toEqual(previousRows);
      this.observedRows.set(name, rows);
    }
  }

  async run(steps: Step[], injectFaults: boolean) {
    await this.startServer();
    await this.register();
    let now = 0;
    for (const [key, step] of steps.entries()) {
      now += step.elapsed;
      await Promise.all([this.performAction(step, key, now), injectFaults && this.injectFault(step.fault)]);
    }
    await this.retryRequest(() => this.group.flush(toIsoTime(now + 10)));
    await this.readAllLogs();
    const { streams } = this.group.getStatus();
    const { chunks } = await this.group.readRelation("sums");
    await this.manager.close();
    rmSync(this.dataDirectory, { recursive: true });
    const getSortedRows = (name: string) => (this.observedRows.get(name) ?? []).map(String).sort();
    // The downstream window must expire exactly the rows that the random function output, two seconds later.
    const expectedExpired = this.observedRows.get("random")?.map(([time, n]) => String([(time as number) + 2, n]));
    expect(getSortedRows("expired")).toEqual(expectedExpired?.sort());
    return {
      ...Object.fromEntries(DETERMINISTIC_QUERIES.map((name) => [name, getSortedRows(name)])),
      // A late tuple and a skipped one may be set aside in either order.
      ...Object.fromEntries(STREAMS.map((name) => [name, getSortedRows(name)])),
      sums: [...encodeRelation(chunks)].join(""),
      counts: streams.map(({ accepted, late, queued }) => [accepted, late, queued]),
    };
  }
}

const historyCount = Number(process.env.SIMULATION_HISTORIES ?? 40);
const firstSeed = Number(process.env.SIMULATION_SEED ?? 1);

it("produces the same results with injected faults as without", { timeout: historyCount * 5000 }, async () => {
  for (let seed = firstSeed; seed < firstSeed + historyCount; seed++) {
    const [{ delay, checkpointInterval, steps }] = await fc.sample(history, { seed, numRuns: 1, unbiased: true });
    try {
      const expected = await new Simulation(delay, Infinity).run(steps, false);
      expect(await new Simulation(delay, checkpointInterval).run(steps, true)).toEqual(expected);
    } catch (error) {
      (error as Error).message += `\nReproduce it with SIMULATION_SEED=${seed} SIMULATION_HISTORIES=1`;
      throw error;
    }
  }
});

import { expect, test, vi } from "vitest";
import { encodeRelation } from "../../src/formats/relation-encoder.ts";
import type { RelationSnapshot } from "../../src/groups/execution/relation-reader.ts";
import { registerInProcess } from "../support/in-process-group.ts";
import { launchInProcess } from "../support/in-process-runner.ts";

type Fixture = Awaited<ReturnType<typeof registerInProcess>>;

const CQL = "REGISTER STREAM s (v INT); REGISTER QUERY q SELECT v FROM s[UNBOUNDED];";
/** With this limit, the group's own runner serves at most 256 KiB. */
const LOW_MEMORY = { "engine.maxGroupMemory": 2 ** 21 };

const createTuples = (count: number) => Array.from({ length: count }, (_, v) => [v]);
const parseRows = ({ chunks }: RelationSnapshot) => JSON.parse(`[${[...encodeRelation(chunks)].join("")}]`);

/** Suspends the next runner before it restores its checkpoint. */
function suspendNextRunner({ launchRunner }: Fixture) {
  const [suspended, resumed] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const killed = Promise.withResolvers<void>();
  launchRunner.mockImplementationOnce((options) => {
    const runner = launchInProcess(options);
    void runner.exited.then(() => killed.resolve());
    const restore = async (...args: Parameters<typeof runner.api.restore>) => {
      suspended.resolve();
      await resumed.promise;
      return runner.api.restore(...args);
    };
    const api = new Proxy(runner.api, {
      get: (target, key) => (key === "restore" ? restore : Reflect.get(target, key)),
    });
    return { ...runner, api };
  });
  return { suspended: suspended.promise, resume: resumed.resolve, killed: killed.promise };
}

test("reads duplicates and chained projections from the group's own runner", async () => {
  const fixture = await registerInProcess(`REGISTER STREAM s (v INT);
    REGISTER QUERY pairs SELECT a.v FROM s[UNBOUNDED] a, s[UNBOUNDED] b WHERE a.v <= b.v;
    REGISTER QUERY doubled SELECT 2 * v AS v FROM pairs;
    REGISTER QUERY q SELECT v + 1 AS v FROM doubled;`);
  expect(parseRows(await fixture.group.readRelation("q"))).toEqual([]);
  await fixture.send("s", createTuples(200));
  const snapshot = await fixture.group.readRelation("q");
  expect(parseRows(snapshot)).toEqual(createTuples(200).flatMap(([v]) => Array(200 - v).fill({ v: 2 * v + 1 })));
  expect(snapshot.byteCount).toBeLessThan(4000);
  expect(fixture.launchRunner).toHaveBeenCalledTimes(1);
});

test("returns one instant of a large relation while the group evaluates and checkpoints", async () => {
  const fixture = await registerInProcess(CQL, LOW_MEMORY);
  await fixture.send("s", createTuples(20_000));
  await fixture.restart();
  await fixture.send("s", createTuples(20_000));
  const runner = suspendNextRunner(fixture);
  const snapshot = fixture.group.readRelation("q");
  await runner.suspended;
  await fixture.send("s", [[-1]]);
  await fixture.group.stop();
  runner.resume();
  expect(parseRows(await snapshot)).toHaveLength(40_000);
  expect(parseRows(await fixture.group.readRelation("q"))).toHaveLength(40_001);
});

test("shares one runner between the readers of a stopped group, and writes nothing", async () => {
  const fixture = await registerInProcess(CQL);
  await fixture.send("s", [[1]]);
  await fixture.group.stop();
  const write = vi.spyOn(await fixture.open.mock.results[0].value, "write");
  fixture.launchRunner.mockClear();
  const snapshots = await Promise.all(Array.from({ length: 20 }, () => fixture.group.readRelation("q")));
  expect(snapshots.map(parseRows)).toEqual(Array(20).fill([{ v: 1 }]));
  expect(fixture.launchRunner).toHaveBeenCalledTimes(1);
  expect(write).not.toHaveBeenCalled();
});

test("runs commands during a read, and repeats the read after a replacement", async () => {
  const fixture = await registerInProcess(CQL);
  await fixture.send("s", [[1]]);
  await fixture.group.stop();
  const runner = suspendNextRunner(fixture);
  const snapshot = fixture.group.readRelation("q");
  await runner.suspended;
  await fixture.group.start(false);
  await fixture.replace(CQL.replace("SELECT v", "SELECT v AS w"));
  await fixture.send("s", [[2]]);
  runner.resume();
  expect(parseRows(await snapshot)).toEqual([{ w: 2 }]);
});

test("kills the runner of a read that is abandoned, or whose group is deleted", async () => {
  const fixture = await registerInProcess(CQL);
  await fixture.group.stop();
  const controller = new AbortController();
  const [first, second] = [suspendNextRunner(fixture), suspendNextRunner(fixture)];
  const abandoned = expect(fixture.group.readRelation("q", controller.signal)).rejects.toBe("abandoned");
  const waiting = expect(fixture.group.readRelation("q")).rejects.toMatchObject({ code: "NOT_FOUND" });
  await first.suspended;
  controller.abort("abandoned");
  await Promise.all([abandoned, first.killed, second.suspended]);
  await fixture.manager.delete("g");
  await Promise.all([waiting, second.killed]);
});

test("refuses a relation that exceeds engine.maxGroupMemory, and keeps the group running", async () => {
  const text = "x".repeat(1000);
  const fixture = await registerInProcess(CQL.replace("SELECT v", `SELECT v, '${text}' AS text`), LOW_MEMORY);
  await fixture.send("s", createTuples(5000));
  await expect(fixture.group.readRelation("q")).rejects.toMatchObject({ code: "RELATION_TOO_LARGE" });
  expect((await fixture.group.flush()).state).toBe("running");
});

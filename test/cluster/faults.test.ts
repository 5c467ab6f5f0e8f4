// Randomly kills, pauses and restarts three brokers and three servers under load.
// FAULT_ROUNDS=30 FAULT_SEED=7 npx vitest run test/cluster/faults.test.ts
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, onTestFailed, test } from "vitest";
import type { Broker } from "../support/broker.ts";
import { createCallCql, createFunctionSource } from "../support/functions.ts";
import { expectReply, TestServer, toIsoTime } from "../support/server.ts";
import { RUNNING_SUM, retryUntilResponse, startBrokers, startServers } from "./support.ts";

const ROUNDS = Number(process.env.FAULT_ROUNDS ?? 3);
const SEED = Number(process.env.FAULT_SEED ?? 1);
const LOG_TAIL_LENGTH = 5000;
const GROUPS = ["a", "b", "c"];
const QUERIES = ["q", "recent"];
const WINDOW_QUERY = "REGISTER QUERY recent ISTREAM (SELECT COUNT(*) AS c, SUM(v) AS total FROM s[RANGE 5 SECOND]);";
const CQL = createCallCql("sum", { tail: WINDOW_QUERY });
const PROPERTIES = { "engine.checkpointInterval": "1s" };

/** Every tenth batch is large, and one in 200 exceeds the brokers' message limit. An instant has 100 tuples. */
function createBatch(index: number) {
  const length = index % 200 === 20 ? 100_000 : index % 10 === 0 ? 15_000 : 200;
  return Array.from({ length }, (_, i) => [toIsoTime(index + Math.floor(i / 100) / 1000), (index + i) % 97]);
}

/** Creates a client that sends each attempt to the next server, round robin. */
function createClient(servers: TestServer[]) {
  let attemptCount = 0;
  const request = (...args: Parameters<TestServer["request"]>) =>
    retryUntilResponse(() => servers[attemptCount++ % servers.length].request(...args), 120_000);
  return {
    async register(group: string) {
      for (const server of servers)
        server.writeFile("functions/sum.ts", createFunctionSource(RUNNING_SUM[0], RUNNING_SUM[1].members));
      expect([200, 201]).toContain((await request("PUT", `/v1/groups/${group}`, CQL)).status);
    },
    async send(group: string, index: number) {
      const body = createBatch(index);
      const reply = await request("POST", `/v1/groups/${group}/streams/s/tuples`, body, {
        "idempotency-key": `${index}`,
      });
      expect(expectReply(reply, 202)).toMatchObject({ accepted: body.length, late: 0 });
    },
    flush: async (group: string) => expectReply(await request("POST", `/v1/groups/${group}/flush`), 200),
    /** Reads the output from offset `rows.length`, and appends it to `rows`. */
    async read(group: string, query: string, rows: string[] = []) {
      for (let hasMore = true; hasMore;) {
        const path = `/v1/groups/${group}/queries/${query}/output?after=${rows.length}&limit=20000`;
        const page = expectReply(await request("GET", path), 200);
        rows.push(...page.rows.map((row: unknown) => JSON.stringify(row)));
        hasMore = page.more;
      }
      return rows;
    },
  };
}

const faultArbitrary = fc.record({
  signal: fc.constantFrom("SIGKILL", "SIGSTOP", "SIGTERM"),
  index: fc.nat(2),
  durationMs: fc.constantFrom(300, 3000, 8000),
});
/** Faults in two brokers at once leave no quorum. */
const roundArbitrary = fc
  .record({
    servers: fc.uniqueArray(faultArbitrary, { maxLength: 2, selector: ({ index }) => index }),
    brokers: fc.uniqueArray(faultArbitrary, { maxLength: 2, selector: ({ index }) => index }),
  })
  .filter(({ servers, brokers }) => servers.length + brokers.length > 0);

async function injectFault(
  target: TestServer | Broker,
  { signal, durationMs }: { signal: NodeJS.Signals; durationMs: number },
) {
  if (signal === "SIGSTOP") target.process?.kill(signal);
  else await target.stop(signal);
  await sleep(durationMs);
  if (signal === "SIGSTOP") target.process?.kill("SIGCONT");
  else await target.start();
}

test(`produces the results of a fault-free run after ${ROUNDS} rounds of faults (seed ${SEED})`, {
  timeout: 240_000 + ROUNDS * 120_000,
}, async () => {
  const brokers = await startBrokers(3);
  const servers = await startServers(brokers, 3, PROPERTIES);
  onTestFailed(() => {
    for (const { url, log } of [...brokers, ...servers])
      console.error(`${url} logged:\n${log.slice(-LOG_TAIL_LENGTH)}`);
  });
  const client = createClient(servers);
  for (const group of GROUPS) await client.register(group);

  const runs = GROUPS.map((group) => ({ group, sentCount: 0, observedRows: QUERIES.map((): string[] => []) }));
  let isFinished = false;
  const loadTasks = runs.map(async (run) => {
    for (; !isFinished; await sleep(50)) {
      await client.send(run.group, run.sentCount);
      run.sentCount++;
      for (const [i, query] of QUERIES.entries()) await client.read(run.group, query, run.observedRows[i]);
    }
  });
  const injectAllFaults = async () => {
    for (const faults of await fc.sample(roundArbitrary, { seed: SEED, numRuns: ROUNDS, unbiased: true })) {
      await Promise.all([
        ...faults.servers.map((fault) => injectFault(servers[fault.index], fault)),
        ...faults.brokers.map((fault) => injectFault(brokers[fault.index], fault)),
      ]);
      const previousCounts = runs.map(({ sentCount }) => sentCount);
      const hasProgressed = () => isFinished || runs.every(({ sentCount }, i) => sentCount > previousCounts[i] + 10);
      await expect.poll(hasProgressed, { timeout: 150_000 }).toBe(true);
      if (isFinished) return;
    }
  };
  await Promise.all([injectAllFaults(), ...loadTasks].map((task) => task.finally(() => (isFinished = true))));

  const reference = createClient([await new TestServer().start()]);
  for (const { group, sentCount, observedRows } of runs) {
    await reference.register(group);
    for (let index = 0; index < sentCount; index++) await reference.send(group, index);
    await Promise.all([reference.flush(group), client.flush(group)]);
    for (const [i, query] of QUERIES.entries()) {
      const expected = await reference.read(group, query);
      expect(expected.length).toBeGreaterThan(sentCount);
      expect(await client.read(group, query, observedRows[i]), "as read during the faults").toEqual(expected);
      expect(await client.read(group, query), "as stored").toEqual(expected);
    }
  }
});

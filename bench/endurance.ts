// Crash recovery with a large state, and a soak test.
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BIDS, generateInput, WORKLOADS } from "./data.ts";
import { BenchmarkServer, computePercentile, measureSeconds, printResult, scaleCount } from "./harness.ts";

export function benchmarkRecovery() {
  return BenchmarkServer.use(async (server) => {
    const rows = scaleCount(5e6);
    const cql = `${BIDS} REGISTER STREAM probe (v INT);
      REGISTER QUERY result ISTREAM (SELECT bidder, COUNT(*), MAX(price) FROM bids[ROWS ${rows}] GROUP BY bidder)`;
    const { megabytes } = await server.runWorkload(cql, generateInput({ bidCount: rows }));
    const measureRecovery = async (name: string) => {
      await server.stop("SIGKILL");
      const seconds = await measureSeconds(() => server.start().then(() => server.requestGroup("POST", "g/flush")));
      printResult(
        `${rows} rows, ${name}`,
        `recovered in ${seconds.toFixed(1)} s (within 10), peak memory ${megabytes} MB`,
        seconds < 10,
      );
    };
    await measureRecovery("killed immediately");
    const latenciesMs: number[] = [];
    for (const deadline = Date.now() + 15_000; Date.now() < deadline; await sleep(5)) {
      latenciesMs.push(
        1000 * (await measureSeconds(() => server.requestGroup("POST", "g/streams/probe/tuples", "[1]"))),
      );
    }
    printResult(
      "a POST during its checkpoint",
      `p99 ${computePercentile(latenciesMs, 0.99).toFixed(1)} ms, max ${Math.max(...latenciesMs).toFixed(1)} ms`,
    );
    await measureRecovery("from a checkpoint");
  });
}

/** 15 minutes at about 100,000 tuples a second, with an idempotency key on every request. */
export function runSoakTest() {
  return BenchmarkServer.use(async (server) => {
    const settings = "SET stream.timestampMode = Server; SET querygroup.outputRetention = 30s;";
    await server.requestGroup(
      "PUT",
      "g",
      settings + BIDS + WORKLOADS.slide + WORKLOADS.function.replace("result", "totals"),
    );
    const [{ body }] = generateInput({ bidCount: 5000 }).requests;
    let [requestCount, isComplete] = [0, false];
    const readLoop = server.readResults(() => isComplete);
    for (let minute = 1; minute <= scaleCount(15); minute++) {
      for (const deadline = Date.now() + 60_000; Date.now() < deadline;) {
        await Promise.all([
          server.requestGroup("POST", "g/streams/bids/tuples", body, { "idempotency-key": `${requestCount++}` }),
          sleep(50),
        ]);
      }
      const diskMegabytes = statSync(join(server.home, "data/groups/g.mdb")).size / 2 ** 20;
      printResult(
        `minute ${minute}`,
        `${requestCount * 5000} tuples, ${Math.round(server.getTotalMegabytes())} MB of memory, ${Math.round(diskMegabytes)} MB of disk`,
      );
    }
    isComplete = true;
    await readLoop;
  });
}

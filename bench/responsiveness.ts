// Small requests, latency, start-up and idle cost.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, fdatasyncSync, openSync, readFileSync, writeSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BIDS, generateInput, WORKLOADS } from "./data.ts";
import { BenchmarkServer, computePercentile, getResidentMegabytes, measureSeconds, printResult } from "./harness.ts";

const FILTER_CQL = "REGISTER STREAM s (id INT, price INT); REGISTER QUERY result SELECT id FROM s WHERE price > 0";
const TUPLES_PATH = "g/streams/s/tuples";
const formatMs = (elapsedMs: number) => `${elapsedMs.toFixed(1)} ms`;

/** Keeps one request in flight on each of 64 raw sockets, which minimizes the client's CPU use. */
async function measureRequestRate(url: string) {
  const { host, port } = new URL(url);
  const body = '{"id":1,"price":2}';
  const request = `POST /v1/groups/${TUPLES_PATH} HTTP/1.1\r\nhost: ${host}\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
  let responseCount = 0;
  const sockets = Array.from({ length: 64 }, () => {
    const socket = connect(Number(port), "127.0.0.1").on("data", (response) => {
      if (response.toString("latin1", 9, 12) !== "202") throw new Error(String(response));
      responseCount++;
      socket.write(request);
    });
    socket.write(request);
    return socket;
  });
  await sleep(2000);
  responseCount = 0;
  const seconds = await measureSeconds(() => sleep(4000));
  for (const socket of sockets) socket.destroy();
  return Math.round(responseCount / seconds);
}

const BARE_SERVER_SOURCE = `import { fastify } from "fastify";
  const app = fastify().post("/v1/groups/:g/streams/:s/tuples", (_, reply) => reply.code(202).send({ accepted: 1 }));
  console.log(await app.listen({ host: "127.0.0.1", port: 0 }));`;

export async function benchmarkSmallRequests() {
  const bareServer = spawn(process.execPath, ["--input-type=module", "-e", BARE_SERVER_SOURCE]);
  const baselineRate = await measureRequestRate(String(await once(bareServer.stdout, "data")).trim()).finally(() =>
    bareServer.kill(),
  );
  const rate = await BenchmarkServer.use((server) =>
    server.requestGroup("PUT", "g", FILTER_CQL).then(() => measureRequestRate(server.url)),
  );
  printResult(
    "one tuple per POST",
    `${rate}/s, ${(rate / baselineRate).toFixed(2)} of a bare route's ${baselineRate}/s (at least 0.5)`,
    rate >= baselineRate / 2,
  );
}

function measureSyncLatency(directory: string) {
  const file = openSync(join(directory, "sync-probe"), "w");
  const latenciesMs = Array.from({ length: 500 }, () => {
    const startTime = performance.now();
    writeSync(file, Buffer.alloc(4096));
    fdatasyncSync(file);
    return performance.now() - startTime;
  });
  closeSync(file);
  return `p50 ${computePercentile(latenciesMs, 0.5).toFixed(2)} ms, p99 ${computePercentile(latenciesMs, 0.99).toFixed(2)} ms`;
}

export function benchmarkLatency() {
  return BenchmarkServer.use(async (server) => {
    const [requestCount, warmUpCount] = [8000, 3000];
    await server.requestGroup("PUT", "g", FILTER_CQL);
    const [sendTimes, latenciesMs] = [[] as number[], [] as number[]];
    const events = await server.openRequest("GET", "g/queries/result/output", undefined, {
      accept: "text/event-stream",
    });
    events.setEncoding("utf8").on("data", (text: string) => {
      for (const [, id] of text.matchAll(/"id":(\d+)\}/g))
        if (Number(id) >= warmUpCount) latenciesMs.push(performance.now() - sendTimes[Number(id)]);
    });
    for (const startTime = performance.now(); sendTimes.length < requestCount; await sleep(1)) {
      while (sendTimes.length < Math.min(requestCount, performance.now() - startTime)) {
        void server.requestGroup("POST", TUPLES_PATH, `[${sendTimes.push(performance.now()) - 1},1]`);
      }
    }
    await sleep(500);
    events.destroy();
    const [p50, p99] = [computePercentile(latenciesMs, 0.5), computePercentile(latenciesMs, 0.99)];
    printResult(
      "POST to event, 1,000 a second",
      `p50 ${formatMs(p50)}, p99 ${formatMs(p99)} (under 3 and 10)`,
      p50 < 3 && p99 < 10,
    );
    printResult("fdatasync", measureSyncLatency(server.home));
  });
}

export function benchmarkFairness() {
  return BenchmarkServer.use(async (server) => {
    await server.requestGroup("PUT", "g", FILTER_CQL);
    await server.requestGroup("PUT", "large", `SET stream.timestampMode = Server; ${BIDS} ${WORKLOADS.filter}`);
    const body = Buffer.concat(generateInput({ bidCount: 780_000 }).requests.map((request) => request.body));
    const latenciesMs: number[] = [];
    let isSending = true;
    const probeLoop = (async () => {
      for (; isSending; await sleep(2))
        latenciesMs.push(1000 * (await measureSeconds(() => server.requestGroup("POST", TUPLES_PATH, "[1,1]"))));
    })();
    for (let i = 0; i < 15; i++) await server.requestGroup("POST", "large/streams/bids/tuples", body);
    isSending = false;
    await probeLoop;
    const p99 = computePercentile(latenciesMs, 0.99);
    printResult(
      "a small POST during 64 MiB POSTs",
      `p99 ${formatMs(p99)} (under 100), max ${formatMs(Math.max(...latenciesMs))}`,
      p99 < 100,
    );
  });
}

export function benchmarkStartup() {
  return BenchmarkServer.use(async (server) => {
    const getCpuTicks = (pid?: number) =>
      readFileSync(`/proc/${pid}/stat`, "utf8")
        .split(" ")
        .slice(13, 15)
        .reduce((a, b) => a + Number(b), 0);
    for (const name of ["function", "slide"] as const) {
      const elapsedMs = 1000 * (await measureSeconds(() => server.requestGroup("PUT", name, BIDS + WORKLOADS[name])));
      printResult(`registering ${name}`, `${formatMs(elapsedMs)} (under 300)`, elapsedMs < 300);
    }
    await server.stop();
    const elapsedMs = 1000 * (await measureSeconds(() => server.start().then(() => server.request("GET", "/healthz"))));
    printResult("startup with two groups", `${formatMs(elapsedMs)} (under 1000)`, elapsedMs < 1000);
    await sleep(3000);
    for (const [name, pid, maxMegabytes] of [
      ["server", server.process?.pid, 100],
      ["group", server.getRunnerPids()[0], 50],
    ] as const) {
      const startTicks = getCpuTicks(pid);
      await sleep(3000);
      const memory = `${Math.round(getResidentMegabytes(pid))} MB (at most ${maxMegabytes}), ${Math.round(getResidentMegabytes(pid, "VmRSS"))} MB with mapped files`;
      printResult(
        `an idle ${name}`,
        `${memory}, ${((getCpuTicks(pid) - startTicks) / 3).toFixed(1)}% of a core`,
        getResidentMegabytes(pid) <= maxMegabytes,
      );
    }
  });
}

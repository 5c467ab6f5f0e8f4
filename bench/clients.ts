// Compares the commands and the client with raw HTTP, which sends pre-encoded bodies and does not parse responses.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { Client, type Tuples } from "ogawa/client";
import { BIN } from "../test/support/server-process.ts";
import { type BenchmarkInput, BIDS, generateInput, WORKLOADS } from "./data.ts";
import {
  BenchmarkServer,
  formatRate,
  getResidentMegabytes,
  measureSeconds,
  printResult,
  runOnNewServer,
  scaleCount,
  selectCases,
} from "./harness.ts";

const CQL = BIDS + WORKLOADS.filter;

/** Samples the resident memory of `pid` until `operation` settles. */
async function measurePeakMegabytes(pid: number | undefined, operation: Promise<unknown>) {
  let megabytes = 0;
  const sampler = setInterval(() => (megabytes = Math.max(megabytes, getResidentMegabytes(pid))), 100);
  await operation.finally(() => clearInterval(sampler));
  return megabytes;
}

/** Returns the command's peak memory, excluding the server and the runner. */
async function runCommand({ home }: BenchmarkServer, ...args: string[]) {
  const child = spawn(process.execPath, [BIN, ...args], { cwd: home, stdio: ["ignore", "pipe", "inherit"] });
  child.stdout.resume();
  const megabytes = await measurePeakMegabytes(child.pid, once(child, "exit"));
  if (child.exitCode !== 0) throw new Error(`ogawa ${args[0]} exited with ${child.exitCode}`);
  return `${Math.round(megabytes)} MB`;
}

/** Returns the increase in memory, because the client runs in this process, which also holds the input. */
async function measureClient(server: BenchmarkServer, operation: (client: Client) => Promise<unknown>) {
  const [client, initialMegabytes] = [new Client(server), getResidentMegabytes(process.pid)];
  const megabytes = await measurePeakMegabytes(
    process.pid,
    operation(client).then(() => client.flush("g")),
  );
  return `${Math.round(Math.max(0, megabytes - initialMegabytes))} MB more`;
}

function writeFiles(server: BenchmarkServer, { requests }: BenchmarkInput) {
  server.writeFile("g.cql", CQL);
  for (const { body } of requests) appendFileSync(join(server.home, "bids.json"), body);
}

/** Reuses one batch with advancing timestamps, because all batches would not fit in the heap. */
function generateObjectBatches({ requests }: BenchmarkInput) {
  const bids = JSON.parse(`[${String(requests[0].body).trim().replaceAll("\n", ",")}]`);
  const timeSpanMs = bids.at(-1).ts - bids[0].ts + 1;
  return (function* () {
    for (const _ of requests) {
      yield bids;
      for (const bid of bids) bid.ts += timeSpanMs;
    }
  })();
}

const createSequentialSender = (batches: Iterable<Tuples>) => async (client: Client) => {
  for (const batch of batches) await client.send("g", "bids", batch);
};

/** Each does its setup, and returns the operation to measure. */
const SENDERS: Record<string, (server: BenchmarkServer, input: BenchmarkInput) => () => Promise<string>> = {
  "ogawa send": (server, input) => {
    writeFiles(server, input);
    return () => runCommand(server, "send", "g", "bids", "bids.json", "--flush", "--url", server.url);
  },
  "ogawa run": (server, input) => {
    writeFiles(server, input);
    return () => runCommand(server, "run", "g.cql", "bids.json");
  },
  "client.send, bytes": (server, { requests, contentType }) => {
    const bodies = requests.map(({ body }) => ({ body, contentType }));
    return () => measureClient(server, createSequentialSender(bodies));
  },
  "client.send, objects": (server, input) => {
    const batches = generateObjectBatches(input);
    return () => measureClient(server, createSequentialSender(batches));
  },
  "client.sendAll, objects": (server, input) => {
    const batches = generateObjectBatches(input);
    return () => measureClient(server, (client) => client.sendAll("g", "bids", batches));
  },
};

const READERS: Record<string, (client: Client) => AsyncIterable<unknown>> = {
  "client.pages": (client) => client.pages("g", "result", { follow: false }),
  "client.results": (client) => client.results("g", "result", { follow: false }),
};

export async function benchmarkClients() {
  const input = generateInput({ bidCount: scaleCount(5e6) });
  await benchmarkSending(input);
  if (selectCases(READERS).length > 0) await BenchmarkServer.use((server) => benchmarkReading(server, input));
}

async function benchmarkSending(input: BenchmarkInput) {
  for (const [name, prepare] of selectCases(SENDERS)) {
    // The baseline is measured for each case, because the machine's speed drifts.
    const raw = await runOnNewServer(CQL, input);
    const rawRate = formatRate(input.tupleCount, raw.seconds);
    await BenchmarkServer.use(async (server) => {
      await server.requestGroup("PUT", "g", CQL);
      const operation = prepare(server, input);
      let memory: string | undefined;
      const seconds = await measureSeconds(() =>
        Promise.all([server.readResults(() => memory !== undefined), operation().then((result) => (memory = result))]),
      );
      const ratio = raw.seconds / seconds;
      const measurement = `${formatRate(input.tupleCount, seconds)}, ${ratio.toFixed(2)} of raw HTTP's ${rawRate} (at least 0.5), ${memory}`;
      printResult(name, measurement, ratio >= 0.5);
    });
  }
}

/** The client returns objects, so it is compared with both unparsed and parsed raw responses. */
async function benchmarkReading(server: BenchmarkServer, input: BenchmarkInput) {
  const { rows } = await server.runWorkload(CQL, input);
  const unparsedSeconds = await measureSeconds(() => server.readResults(() => true));
  const parsedSeconds = await measureSeconds(async () => {
    for (let page = { next: 0, more: true }; page.more;) {
      const response = await server.openRequest("GET", `g/queries/result/output?after=${page.next}&limit=10000`);
      page = JSON.parse(String(Buffer.concat(await response.toArray())));
    }
  });
  printResult("raw HTTP, reading bytes", formatRate(rows, unparsedSeconds));
  printResult("raw HTTP, reading with JSON.parse", formatRate(rows, parsedSeconds));
  for (const [name, read] of selectCases(READERS)) {
    const seconds = await measureSeconds(async () => {
      for await (const _ of read(new Client(server)));
    });
    const ratios = `${(unparsedSeconds / seconds).toFixed(2)} of bytes, ${(parsedSeconds / seconds).toFixed(2)} of parsed`;
    printResult(name, `${formatRate(rows, seconds)}, ${ratios}`);
  }
}

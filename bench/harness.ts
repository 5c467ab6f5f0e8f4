// Drives a real server over HTTP, and prints each measurement with its target.
import { readFileSync } from "node:fs";
import { Agent, type IncomingMessage, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { ServerProcess } from "../test/support/server-process.ts";
import { type BenchmarkInput, FUNCTIONS } from "./data.ts";

/** `--scale 10` runs on ten times the input. */
export const options = { scale: 1, only: "" };
export const scaleCount = (count: number) => Math.round(count * options.scale);

export function printResult(name: string, measurement: string, meetsTarget?: boolean) {
  console.log(`  ${name.padEnd(34)} ${measurement}${meetsTarget === false ? "   <- misses its target" : ""}`);
}

export const formatRate = (count: number, seconds: number) => `${(count / seconds / 1e6).toFixed(2)} M/s`;
export const computePercentile = (values: number[], fraction: number) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * fraction)];

export async function measureSeconds(operation: () => Promise<unknown>) {
  const startTime = performance.now();
  await operation();
  return (performance.now() - startTime) / 1000;
}

/** Reads `field` of /proc/PID/status. `RssAnon` excludes mapped files, and `VmRSS` includes them. */
export function getResidentMegabytes(pid: number | undefined, field = "RssAnon") {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
}

export class BenchmarkServer extends ServerProcess {
  readonly #agent = new Agent({ keepAlive: true });

  /** Runs `operation` on a new server. */
  static async use<T>(operation: (server: BenchmarkServer) => Promise<T>, properties = {}) {
    const server = new BenchmarkServer();
    for (const [file, text] of Object.entries(FUNCTIONS)) server.writeFile(`functions/${file}`, text);
    try {
      return await operation(await server.start(properties));
    } finally {
      server.#agent.destroy();
      await server.close();
    }
  }

  getTotalMegabytes() {
    return [this.process?.pid, ...this.getRunnerPids()].reduce(
      (sum: number, pid) => sum + getResidentMegabytes(pid),
      0,
    );
  }

  openRequest(method: string, path: string, body?: Buffer | string, headers = {}) {
    return new Promise<IncomingMessage>((resolve, reject) => {
      request(`${this.url}/v1/groups/${path}`, { method, headers, agent: this.#agent }, resolve)
        .on("error", reject)
        .end(body);
    });
  }

  /** Discards the response body, and retries on 429. */
  async requestGroup(...args: Parameters<BenchmarkServer["openRequest"]>): Promise<IncomingMessage> {
    const response = await this.openRequest(...args);
    const status = response.statusCode ?? 0;
    if (status >= 300 && status !== 429)
      throw new Error(`${args[1]}: ${status} ${(await response.toArray()).join("")}`);
    await new Promise((resolve) => response.resume().on("end", resolve));
    return status === 429 ? sleep(20).then(() => this.requestGroup(...args)) : response;
  }

  async sendInput({ requests, contentType }: BenchmarkInput, group = "g") {
    for (const { stream, body } of requests) {
      await this.requestGroup("POST", `${group}/streams/${stream}/tuples`, body, { "content-type": contentType });
    }
  }

  /** Reads the query `result` until `isComplete` is true and no rows remain. Returns the row count. */
  async readResults(isComplete: () => boolean, { accept = "application/x-ndjson", group = "g" } = {}) {
    for (let after = 0; ;) {
      const isLastPage = isComplete();
      const path = `${group}/queries/result/output?after=${after}&limit=100000&wait=${isLastPage ? 0 : 20}`;
      const next = Number((await this.requestGroup("GET", path, undefined, { accept })).headers["ogawa-next"]);
      if (isLastPage && next === after) return next;
      after = next;
    }
  }

  /** Registers a group, sends the input while reading the results, and measures the time from the first byte to the last. */
  async runWorkload(cql: string, input: BenchmarkInput, group = "g") {
    await this.requestGroup("PUT", group, cql);
    let [isFlushed, megabytes] = [false, 0];
    const sampler = setInterval(() => (megabytes = Math.max(megabytes, this.getTotalMegabytes())), 100);
    const rowCount = this.readResults(() => isFlushed, { group });
    const seconds = await measureSeconds(async () => {
      await this.sendInput(input, group);
      await this.requestGroup("POST", `${group}/flush`, JSON.stringify({ until: input.endTime + 10_000 }));
      isFlushed = true;
      await rowCount;
    }).finally(() => clearInterval(sampler));
    return { seconds, megabytes: Math.round(megabytes), rows: await rowCount };
  }
}

export const runOnNewServer = (cql: string, input: BenchmarkInput, properties = {}) =>
  BenchmarkServer.use((server) => server.runWorkload(cql, input), properties);

/** Filters `cases` by `--only`. */
export const selectCases = <T>(cases: Record<string, T>) =>
  Object.entries(cases).filter(([name]) => name.includes(options.only));

// Test fixtures that use the built server through its REST API.
import { expect, onTestFinished } from "vitest";
import { type Reply, ServerProcess } from "./server-process.ts";

export { BIN, type Reply } from "./server-process.ts";

export const T0 = Date.UTC(2026, 0, 1);
/** The ISO time `seconds` after T0. */
export const toIsoTime = (seconds: number) => new Date(T0 + Math.round(seconds * 1000)).toISOString();
/** Tuples from `[seconds, ...values]`. */
export const createTuples = (...rows: [number, ...unknown[]][]) =>
  rows.map(([time, ...values]) => [toIsoTime(time), ...values]);

/** Must be created inside a test. When the test ends, the process is killed and its home directory is deleted. */
export class TestServer extends ServerProcess {
  constructor() {
    super();
    onTestFinished(() => this.close());
  }

  async register(name: string, source: unknown, query = "") {
    const reply = await this.request("PUT", `/v1/groups/${name}${query}`, source);
    expect([200, 201], reply.text).toContain(reply.status);
    return new TestGroup(this, name);
  }
}

/** Asserts a response's status and error code, and returns its JSON. */
export function expectReply(reply: Reply, status: number, code?: string) {
  expect(reply.status, reply.text).toBe(status);
  if (code) expect(reply.json?.code, reply.text).toBe(code);
  return reply.json;
}

export class TestGroup {
  constructor(
    readonly server: TestServer,
    readonly name: string,
  ) {}

  request(method: string, path = "", body?: unknown, headers?: Record<string, string>) {
    return this.server.request(method, `/v1/groups/${this.name}${path}`, body, headers);
  }

  post(stream: string, body: unknown, query = "", headers?: Record<string, string>) {
    return this.request("POST", `/streams/${stream}/tuples${query}`, body, headers);
  }

  async send(...args: Parameters<TestGroup["post"]>) {
    return expectReply(await this.post(...args), 202);
  }

  async getStatus() {
    return expectReply(await this.request("GET"), 200);
  }

  async flush(untilSeconds?: number) {
    const body = untilSeconds === undefined ? undefined : { until: toIsoTime(untilSeconds) };
    return expectReply(await this.request("POST", "/flush", body), 200);
  }

  async waitUntilBlocked() {
    await expect.poll(async () => (await this.getStatus()).state).toBe("blocked");
    return (await this.getStatus()).blocked;
  }

  async readRows(query = "q") {
    const rows = [];
    for (let after = 0, more = true; more;) {
      const page = expectReply(await this.request("GET", `/queries/${query}/output?after=${after}&limit=100000`), 200);
      for (const row of page.rows) rows.push(row);
      ({ next: after, more } = page);
    }
    return rows;
  }

  /** Output rows as `[seconds, ...values]`. */
  async readTable(query = "q") {
    const rows = await this.readRows(query);
    return rows.map(({ _seq, _time, ...values }) => [(Date.parse(_time) - T0) / 1000, ...Object.values(values)]);
  }
}

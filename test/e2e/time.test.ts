import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { NO_LINGER, registerFunctionBody } from "../support/functions.ts";
import { createTuples, expectReply, TestServer, toIsoTime } from "../support/server.ts";

/** A function body that outputs the tuple count of each input and the sum of all values. */
const COUNT_AND_SUM =
  "return [[inputs[0].length, inputs[1].length, inputs.flat().reduce((sum, t) => sum + t.at(-1), 0)]];";

async function startCountingGroup(head: string, inputs = "s, s", properties = {}) {
  const server = await new TestServer().start(properties);
  return registerFunctionBody(server, "g", COUNT_AND_SUM, { head, inputs, returns: "a INT, b INT, total INT" });
}

describe("DataSource mode", () => {
  it("merges equal times across streams and requests into one instant, and reports waitingFor", async () => {
    const group = await startCountingGroup(NO_LINGER, "s, r");
    expect((await group.send("s", createTuples([2, 1], [1, 2]))).waitingFor).toEqual(["r"]);
    await group.send("s", createTuples([2, 4], [7, 8]));
    await group.send("r", createTuples([2, 16]));
    await expect.poll(() => group.readTable()).toEqual([[1, 1, 0, 2]]);
    expectReply(await group.request("POST", "/streams/r/heartbeat", { time: toIsoTime(7) }), 202);
    await expect.poll(async () => (await group.readTable())[1]).toEqual([2, 2, 1, 21]);
    const status = await group.flush();
    expect((await group.readTable())[2]).toEqual([7, 1, 0, 8]);
    expect(status).toMatchObject({
      waitingFor: [],
      streams: [{ accepted: 4, queued: 0, watermark: toIsoTime(7) }, { accepted: 1 }],
    });
  });

  it("evaluates the last instant after batchLinger, and a later tuple with the same time as a new instant", async () => {
    const group = await startCountingGroup("SET querygroup.batchLinger = 20ms;");
    for (const count of [1, 2]) {
      await group.send("s", createTuples([1, count]));
      await expect.poll(async () => (await group.readRows()).length).toBe(count);
    }
    expect(await group.readTable()).toEqual([
      [1, 1, 1, 2],
      [1, 1, 1, 4],
    ]);
  });

  it("with latePolicy = discard, sets aside tuples that are older than the watermark at the start of the request", async () => {
    const group = await startCountingGroup(
      `${NO_LINGER} SET stream.maxDelay = 2s; SET stream.latePolicy = discard; SET stream.idleTimeout = off;`,
    );
    await group.send("s", createTuples([10, 1]));
    expect(await group.send("s", createTuples([30, 2], [8, 3], [7.999, 4]))).toMatchObject({ accepted: 2, late: 1 });
    expect((await group.flush()).streams[0]).toMatchObject({ accepted: 3, late: 1, setAside: 1 });
    expect((await group.readTable()).map(([time]) => time)).toEqual([8, 10, 30]);
    const { rows } = expectReply(await group.request("GET", "/streams/s/set-aside"), 200);
    expect(rows).toEqual([{ _seq: 1, _time: toIsoTime(7.999), ts: toIsoTime(7.999), v: 4, _reason: "late" }]);
    await expect.poll(() => group.server.log).toContain("behind the watermark");
  });

  it("reports the queries that omitted a late tuple in each format, and the delay in the status and the metrics", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      `REGISTER STREAM s (ts TIMESTAMP, v INT); REGISTER QUERY "a,b" SELECT v FROM s[ROWS 1]`,
    );
    for (const tuple of createTuples([10, 1], [2, 2])) await group.send("s", [tuple], "?flush=true");
    const readSetAside = async (accept: string) =>
      (await fetch(`${server.url}/v1/groups/g/streams/s/set-aside`, { headers: { accept } })).text();
    expect(JSON.parse(await readSetAside("application/json")).rows).toMatchObject([{ v: 2, _queries: ["a,b"] }]);
    expect(await readSetAside("text/csv")).toMatch(/^_seq,_time,ts,v,_reason,_queries\n.*,2,late,"\[""a,b""\]"\n$/);
    expect((await group.getStatus()).streams).toMatchObject([{ late: 1, setAside: 1, delayMs: 10_100 }]);
    expect(await (await fetch(`${server.url}/metrics`)).text()).toContain('delay_seconds{group="g",stream="s"} 10.1');
  });

  it("truncates event times to timestampAccuracy", async () => {
    const group = await startCountingGroup(
      `${NO_LINGER} SET stream.timestampAccuracy = 'msec,500'; SET stream.idleTimeout = off;`,
    );
    for (const time of ["01.0017", "00.6002", "01.0011"]) await group.send("s", [[`2026-01-01T00:00:${time}Z`, 1]]);
    await group.flush();
    expect(await group.readTable()).toEqual([
      [0.6, 1, 1, 2],
      [1.001, 2, 2, 4],
    ]);
  });

  it("defers a future-dated tuple until the system clock reaches its time, also across a restart", async () => {
    const group = await startCountingGroup("SET querygroup.batchLinger = 10ms;");
    const now = Date.now();
    await group.send("s", [[now + 600_000, 1]]);
    expect((await group.send("s", [[now - 60_000, 3]])).late).toBe(0);
    const nearFutureMs = Date.now() + 2500;
    await group.send("s", [[nearFutureMs, 2]]);
    await group.server.restart();
    await expect.poll(async () => (await group.readRows()).map(({ total }) => total)).toEqual([6, 4]);
    expect(Date.now()).toBeGreaterThanOrEqual(nearFutureMs);
    expect((await group.getStatus()).streams[0].queued).toBe(1);
    for (const [path, body] of [
      ["/flush", { until: now + 7.2e6 }],
      ["/streams/s/heartbeat", { time: now + 7.2e6 }],
    ] as const) {
      expect(expectReply(await group.request("POST", path, body), 400, "INVALID_TUPLE").message).toContain(
        "maxFutureSkew",
      );
    }
  });

  it("merges equal times in the year 1 into one instant", async () => {
    const group = await startCountingGroup(NO_LINGER);
    for (const v of [1, 2]) await group.send("s", [["0001-01-01T00:00:00.001Z", v]]);
    await group.flush();
    expect(await group.readRows()).toMatchObject([{ _time: "0001-01-01T00:00:00.001Z", a: 2 }]);
  });

  it("advances an idle stream with the others, and advances time when all streams are idle", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      `${NO_LINGER} SET stream.idleTimeout = 100ms;
      REGISTER STREAM s (ts TIMESTAMP, v INT); REGISTER STREAM r (ts TIMESTAMP, v INT);
      REGISTER QUERY q DSTREAM (SELECT v FROM s[RANGE 200 MILLISECOND] UNION ALL SELECT v FROM r[NOW])`,
    );
    await group.send("s", createTuples([1, 1], [2, 2]));
    await expect
      .poll(() => group.readTable())
      .toEqual([
        [1.2, 1],
        [2.2, 2],
      ]);
  });

  it("produces the same output for any split of time-ordered tuples into requests", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", COUNT_AND_SUM, {
      inputs: "s, r",
      returns: "a INT, b INT, total INT",
    });
    const rowArbitrary = fc.record({
      stream: fc.constantFrom("s", "r"),
      gap: fc.nat(1),
      v: fc.nat(99),
      endsRequest: fc.boolean(),
    });
    const expected = new Map<number, number[]>();
    let time = 0;
    for (const rows of await fc.sample(fc.array(rowArbitrary, { maxLength: 40, size: "max" }), {
      seed: 7,
      numRuns: 25,
    })) {
      const pending: Record<string, [number, number][]> = { s: [], r: [] };
      for (const { stream, gap, v, endsRequest } of rows) {
        time += gap;
        const [, a, b, total] = expected.get(time) ?? [time, 0, 0, 0];
        expected.set(time, [time, a + Number(stream === "s"), b + Number(stream === "r"), total + v]);
        pending[stream].push([time, v]);
        if (endsRequest) await group.send(stream, createTuples(...pending[stream].splice(0)));
      }
      await Promise.all(["s", "r"].map((stream) => group.send(stream, createTuples(...pending[stream]))));
    }
    await group.flush();
    expect(await group.readTable()).toEqual([...expected.values()]);
  });

  it("persists a large backlog of queued tuples across a checkpoint and a SIGKILL", async () => {
    const group = await startCountingGroup(NO_LINGER, "s, r", { "engine.checkpointInterval": "50ms" });
    for (let request = 0; request < 12; request++) {
      await group.send(
        "s",
        Array.from({ length: 50_000 }, (_, i) => `["${toIsoTime(request + (i % 2))}",1]`).join("\n"),
      );
    }
    await group.server.restart("SIGTERM");
    await group.server.restart("SIGKILL");
    await group.flush();
    expect((await group.readRows()).map(({ a }) => a)).toEqual([25_000, ...Array(11).fill(50_000), 25_000]);
  });
});

describe("Server mode", () => {
  it("creates one instant per tuple, or per simultaneous request, with concurrent clients", async () => {
    const group = await startCountingGroup("SET stream.timestampMode = Server;");
    const queryStrings = Array.from({ length: 40 }, (_, i) => (i % 4 === 0 ? "?simultaneous=true" : ""));
    await Promise.all(queryStrings.map((query) => group.send("s", createTuples([0, 1], [0, 1], [0, 1]), query)));
    await group.flush();
    const rows = await group.readRows();
    expect(rows.map(({ a }) => a).sort()).toEqual([...Array(90).fill(1), ...Array(10).fill(3)]);
    expect(rows.map(({ _time }) => _time)).toEqual(rows.map(({ _time }) => _time).sort());
  });

  it("advances windows without input, also after a restart", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      "REGISTER STREAM s (v INT); REGISTER QUERY q DSTREAM (SELECT v FROM s[RANGE 1])",
    );
    await group.send("s", [[5]]);
    await server.restart();
    await expect.poll(() => group.readRows()).toMatchObject([{ v: 5 }]);
  });

  it("acts as reference data when combined with a DataSource stream", async () => {
    const group = await startCountingGroup(`${NO_LINGER} SET stream.r.timestampMode = Server;`, "s, r");
    await group.send("r", createTuples([99, 10], [0, 20]));
    expect((await group.send("s", createTuples([1, 1], [2, 2]))).waitingFor).toEqual([]);
    await group.send("r", createTuples([0, 40]));
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1, 2, 31],
      [2, 1, 1, 42],
    ]);
  });

  it.each([
    ["RSTREAM[4] (SELECT s.v FROM s[NOW], r[NOW])", 4],
    ["SELECT s.v FROM s[RANGE 1 SLIDE 5], r[NOW]", 5],
    ["SELECT s.v FROM s[RANGE 2], r[NOW] WHERE s.v < 0", 3],
  ])("delivers reference data at a timer instant without other input: %s", async (timerQuery, expectedTime) => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      `${NO_LINGER} SET stream.maxDelay = 0s; REGISTER STREAM s (ts TIMESTAMP, v INT); REGISTER STREAM r (v INT);
       REGISTER QUERY idle ${timerQuery}; REGISTER QUERY q SELECT v FROM r`,
    );
    await group.send("s", createTuples([1, 1]));
    await group.flush();
    await group.send("r", [[7]]);
    await group.send("s", createTuples([9, 1]));
    await group.flush();
    expect(await group.readTable()).toEqual([[expectedTime, 7]]);
  });
});

it("rejects tuples when the queue is full, and names the stream whose watermark is behind", async () => {
  const group = await startCountingGroup(NO_LINGER, "s, r", { "engine.maxQueueSize": 2 });
  await group.send("s", createTuples([1, 1], [2, 2]));
  expect(expectReply(await group.post("s", createTuples([3, 3])), 429, "QUEUE_FULL").message).toContain("wait for r");
  await group.flush();
  await group.send("s", createTuples([3, 3]));
});

// Recovery of blocked groups, group replacement, and runners that crash or time out.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { createCallCql, NO_LINGER, registerFunctionBody } from "../support/functions.ts";
import { createTuples, expectReply, TestServer, toIsoTime } from "../support/server.ts";

const COUNTER_STATE = { members: "state = 0;" };
const ACCUMULATE = "return [[this.state += v]];";
const ACCUMULATE_AND_FAIL_AT_2 = "this.state += v; if (v === 2) throw new Error('no'); return [[this.state]];";
const STREAM_CQL = `${NO_LINGER} REGISTER STREAM s (ts TIMESTAMP, v INT);`;

async function createGroupBlockedByTimer(action: string) {
  const server = await new TestServer().start({ "engine.checkpointInterval": "off" });
  // The runner needs several event loop iterations to send this many rows.
  const body = `this.state += v;
    if (v !== 1) return [[this.state]];
    setImmediate(() => { ${action} });
    return Array.from({ length: 200000 }, (_, n) => [n * n % 1e9]);`;
  const group = await registerFunctionBody(server, "g", body, COUNTER_STATE);
  await group.send("s", createTuples([1, 1], [2, 2]));
  expect((await group.waitUntilBlocked()).code).toBe("FUNCTION_EXITED");
  return group;
}

describe("a blocked group", () => {
  it("retries the failed instant on start, and discards the state change of the failed call", async () => {
    const server = await new TestServer().start();
    const body = "this.state += v; if (v === 2) require('node:fs').readFileSync('repaired'); return [[this.state]];";
    const group = await registerFunctionBody(server, "g", body, COUNTER_STATE);
    expect((await group.send("s", createTuples([1, 1], [2, 2], [3, 4]), "?flush=true")).blocked.time).toBe(
      toIsoTime(2),
    );
    await server.writeFile("repaired", "").restart();
    expect((await group.getStatus()).state).toBe("blocked");
    expectReply(await group.request("POST", "/start"), 200);
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1],
      [2, 3],
      [3, 7],
    ]);
  });

  it.each([
    ["an exception", "throw new Error('no');"],
    ["an exit", "process.exit(1);"],
    ["a signal", "process.kill(process.pid, 'SIGKILL');"],
    ["an abort", "process.abort();"],
  ])("skips the instant that failed with %s", async (_, fault) => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(
      server,
      "g",
      `this.state += v; if (v === 2) { ${fault} } return [[this.state]];`,
      COUNTER_STATE,
    );
    await group.send("s", createTuples([1, 1], [2, 2], [2, 9], [3, 4]));
    expect(await group.waitUntilBlocked()).toMatchObject({ query: "q", time: toIsoTime(2) });
    expect(await group.readTable()).toEqual([[1, 1]]);
    expectReply(await group.request("POST", "/start?skip=true"), 200);
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1],
      [3, 5],
    ]);
    const { rows } = expectReply(await group.request("GET", "/streams/s/set-aside"), 200);
    expect(rows).toMatchObject([
      { v: 2, _reason: "skipped" },
      { v: 9, _reason: "skipped" },
    ]);
  });

  it("sets a skipped tuple aside with all its columns, including those that no query reads", async () => {
    const group = await (await new TestServer().start()).register(
      "g",
      `${NO_LINGER} REGISTER STREAM s (ts TIMESTAMP, v INT, note VARCHAR);
       REGISTER QUERY q ISTREAM (SELECT CAST(v AS TINYINT) AS small FROM s[NOW])`,
    );
    await group.send("s", createTuples([1, 1, "first"], [2, 999, "too large"], [3, 3, "last"]));
    await group.waitUntilBlocked();
    expectReply(await group.request("POST", "/start?skip=true"), 200);
    await group.flush();
    const { rows } = expectReply(await group.request("GET", "/streams/s/set-aside"), 200);
    expect(rows).toMatchObject([{ ts: toIsoTime(2), v: 999, note: "too large" }]);
    expect(await group.readTable()).toEqual([
      [1, 1],
      [3, 3],
    ]);
  });

  it("excludes the failed instant from stateRows", async () => {
    const group = await (await new TestServer().start()).register(
      "g",
      `${STREAM_CQL} REGISTER QUERY recent SELECT v FROM s[ROWS 9];
       REGISTER QUERY q ISTREAM (SELECT CAST(v AS TINYINT) AS n FROM s[ROWS 9])`,
    );
    await group.send("s", createTuples([1, 1], [2, 2], [3, 1000], [3, 4]), "?flush=true");
    expect(await group.getStatus()).toMatchObject({ state: "blocked", queries: [{ stateRows: 2 }, { lastSeq: 2 }] });
  });

  it("skips an exception from setImmediate and retains all earlier output", async () => {
    const group = await createGroupBlockedByTimer("throw new Error('late');");
    expect(expectReply(await group.request("POST", "/start?skip=true"), 200).state).toBe("running");
    await group.send("s", createTuples([3, 4]), "?flush=true");
    const { rows } = expectReply(await group.request("GET", "/queries/q/output?after=200000"), 200);
    expect(rows).toMatchObject([{ n: 3 }, { n: 7 }]);
  });

  it("recovers by replacement after a timer exits the process before the output is sent", async () => {
    const group = await createGroupBlockedByTimer("process.exit(1);");
    await registerFunctionBody(group.server, "g", ACCUMULATE, COUNTER_STATE);
    await group.flush();
    expect((await group.readTable()).at(-1)).toEqual([2, 3]);
  });

  it("skips an instant without tuples by resetting the failed query", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      `${STREAM_CQL}
      REGISTER QUERY q ISTREAM (SELECT CAST(CASE WHEN SUM(v) = 2 THEN 'x' ELSE '0' END AS INT) + SUM(v) AS n FROM s[RANGE 3]);
      REGISTER QUERY other ISTREAM (SELECT SUM(v) FROM s[RANGE 3])`,
    );
    await group.send("s", createTuples([1, 1], [2, 2], [4.5, 8], [4.7, 0]));
    expect(await group.waitUntilBlocked()).toMatchObject({ code: "EVALUATION_FAILED", query: "q", time: toIsoTime(4) });
    expect(expectReply(await group.request("POST", "/start?skip=true"), 200).reset).toEqual(["q"]);
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1],
      [2, 3],
      [4.5, 8],
    ]);
    expect(await group.readTable("other")).toEqual([
      [1, 1],
      [2, 3],
      [4, 2],
      [4.5, 10],
    ]);
  });

  it("resumes with replacement code that receives the previous state", async () => {
    const server = await new TestServer().start();
    const options = { ...COUNTER_STATE, tail: "REGISTER QUERY latest SELECT n FROM q[ROWS 1]" };
    const group = await registerFunctionBody(server, "g", ACCUMULATE_AND_FAIL_AT_2, options);
    await group.send("s", createTuples([1, 1], [2, 2], [3, 4]));
    await group.waitUntilBlocked();
    expect(expectReply(await group.request("GET", "/queries/latest/relation"), 200).rows).toEqual([{ n: 1 }]);
    await registerFunctionBody(server, "g", "return [[this.state += 10 * v]];", options);
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1],
      [2, 21],
      [3, 61],
    ]);
  });

  it("recovers from FUNCTION_STATE_INVALID by replaying the calls since the checkpoint with replacement code", async () => {
    const server = await new TestServer().start({ "engine.checkpointInterval": "50ms" });
    const addToTotal = "return [[this.state.total += v]];";
    const group = await registerFunctionBody(server, "g", `this.state.callback = () => {}; ${addToTotal}`, {
      members: "state = { total: 0 };",
    });
    await group.send("s", createTuples([1, 1], [2, 2], [3, 4]));
    expect(await group.waitUntilBlocked()).toMatchObject({
      code: "FUNCTION_STATE_INVALID",
      message: expect.stringContaining("callback"),
    });
    await registerFunctionBody(server, "g", addToTotal, { members: "state = { total: 0 };" });
    await group.flush();
    expect(await group.readTable()).toEqual([
      [1, 1],
      [2, 3],
      [3, 7],
    ]);
  });
});

describe("a successful call that is replayed after a crash", () => {
  const DOWNSTREAM_CQL = "REGISTER QUERY downstream ISTREAM (SELECT SUM(n) FROM q[ROWS 9])";
  const createReplayFault = (action: string) =>
    `if (v >= 2 && v <= 4 && require("node:fs").existsSync("crashed")) { ${action} }`;

  async function createCrashedGroup(
    body: string,
    members: string,
    signal: NodeJS.Signals = "SIGKILL",
    tail = DOWNSTREAM_CQL,
  ) {
    const server = await new TestServer().start({ "engine.checkpointInterval": "off", "engine.functionTimeout": "1s" });
    const group = await registerFunctionBody(server, "g", body, { members, tail });
    await group.send("s", createTuples([1, 1], [2, 2], [3, 4]), "?flush=true");
    await server.writeFile("crashed", "").stop(signal);
    await server.start();
    return group;
  }

  it.each([
    ["throws", "throw new Error('again');", "state", "SIGKILL"],
    ["hangs", "for (;;);", "state", "SIGKILL"],
    ["aborts", "process.abort();", "state", "SIGKILL"],
    ["throws in a class without state", "throw new Error('again');", "total", "SIGKILL"],
  ] as const)("is skipped permanently if it %s", async (_, fault, member, signal) => {
    const body = `this.${member} += v; ${createReplayFault(fault)} return [[this.${member}]];`;
    const group = await createCrashedGroup(body, `${member} = 0;`, signal);
    expect(await group.waitUntilBlocked()).toMatchObject({
      query: "q",
      time: toIsoTime(2),
      message: expect.stringContaining("repeated"),
    });
    expectReply(await group.request("POST", "/start?skip=true"), 200);
    await group.server.restart();
    await group.send("s", createTuples([4, 8]), "?flush=true");
    expect((await group.readTable()).map(([, n]) => n)).toEqual([1, 3, 7, 9]);
    expect((await group.readTable("downstream")).at(-1)).toEqual([4, 20]);
    expect((await group.getStatus()).streams[0].setAside).toBe(0);
  });

  it("is skipped separately for each of two queries", async () => {
    const body = `this.state += v; ${createReplayFault("throw new Error('again');")} return [[this.state]];`;
    const group = await createCrashedGroup(body, "state = 0;", "SIGKILL", "REGISTER QUERY q2 $*test.f(s)");
    expect(await group.waitUntilBlocked()).toMatchObject({ query: "q" });
    expect(expectReply(await group.request("POST", "/start?skip=true"), 200).blocked).toMatchObject({
      query: "q2",
    });
    expect(expectReply(await group.request("POST", "/start?skip=true"), 200).state).toBe("running");
    await group.send("s", createTuples([4, 8]), "?flush=true");
    for (const query of ["q", "q2"]) expect((await group.readTable(query)).map(([, n]) => n)).toEqual([1, 3, 7, 9]);
  });

  it("has its return value ignored", async () => {
    const group = await createCrashedGroup(
      `this.state += v; ${createReplayFault("return null;")} return [[this.state]];`,
      "state = 0;",
    );
    await group.send("s", createTuples([4, 8]), "?flush=true");
    expect((await group.readTable()).at(-1)).toEqual([4, 15]);
  });
});

describe("a replacement", () => {
  it("accepts concurrent tuples and preserves state and sequence numbers", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", ACCUMULATE, COUNTER_STATE);
    let [sentCount, isReplacing] = [0, true];
    const sendLoop = (async () => {
      while (isReplacing) await group.send("s", createTuples([++sentCount, 1]));
    })();
    for (const members of ["state = 0; // again", "state = 0; // and again"])
      await registerFunctionBody(server, "g", ACCUMULATE, { members });
    isReplacing = false;
    await sendLoop;
    await group.flush();
    expect((await group.readRows()).map(({ _seq, n }) => [_seq, n])).toEqual(
      Array.from({ length: sentCount }, (_, i) => [i + 1, i + 1]),
    );
  });

  it("resets changed queries and their dependents, and preserves the columns of earlier rows", async () => {
    const server = await new TestServer().start();
    const createCql = (rowCount: number, alias: string) => `${STREAM_CQL}
      REGISTER QUERY recent SELECT v FROM s[ROWS ${rowCount}];
      REGISTER QUERY q ISTREAM (SELECT SUM(v) AS ${alias} FROM recent);
      REGISTER QUERY unchanged ISTREAM (SELECT SUM(${alias}.v) AS total FROM s[ROWS 9] AS ${alias})`;
    const group = await server.register("g", createCql(2, "a"));
    await group.send("s", createTuples([1, 1], [2, 2]), "?flush=true");
    expectReply(await group.request("POST", "/stop"), 200);
    expect(expectReply(await group.request("PUT", "?replace=true", createCql(3, "b")), 200)).toMatchObject({
      state: "stopped",
      reset: ["recent", "q"],
    });
    expectReply(await group.request("POST", "/start"), 200);
    await group.send("s", createTuples([3, 4]), "?flush=true");
    expect(await group.readRows()).toMatchObject([{ a: 1 }, { a: 3 }, { _seq: 3, b: 4 }]);
    expect((await group.readTable("unchanged")).at(-1)).toEqual([3, 7]);
  });

  it("is rejected without effect if it is incompatible with queued tuples or time domains", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", ACCUMULATE, COUNTER_STATE);
    await group.send("s", createTuples([1, 1]));
    await group.send("r", createTuples([5, 1]));
    const cql = createCallCql("g");
    for (const changedCql of [
      cql.replace("s (ts TIMESTAMP, v INT)", "s (ts TIMESTAMP, v BIGINT)"),
      `SET stream.s.timestampMode = Server; ${cql}`,
      cql.replace("REGISTER STREAM r (ts TIMESTAMP, v INT);", ""),
      createCallCql("g", { inputs: "s, r" }),
    ]) {
      expectReply(await group.request("PUT", "?replace=true", changedCql), 409, "INCOMPATIBLE_CHANGE");
    }
    await group.flush();
    expect(await group.readTable()).toEqual([[1, 1]]);
    await expect.poll(() => server.getRunnerPids()).toHaveLength(1);
  });

  it("starts a stream that joins a time domain at the domain's current time", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", "return [[inputs.flat().length]];");
    await group.send("s", createTuples([5, 1]), "?flush=true");
    await registerFunctionBody(server, "g", "return [[inputs.flat().length]];", { inputs: "s, r" });
    expect(await group.send("r", createTuples([4, 1], [6, 1]), "?flush=true")).toMatchObject({ accepted: 2, late: 1 });
    // The late tuple is evaluated at the domain's time.
    expect(await group.readTable()).toEqual([
      [5, 1],
      [5, 1],
      [6, 1],
    ]);
  });
});

describe("a runner", () => {
  it("restarts after an external SIGKILL without blocking the group", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", ACCUMULATE, COUNTER_STATE);
    for (const second of [1, 2, 3, 4]) {
      await group.send("s", createTuples([second, 1]), "?flush=true");
      process.kill(server.getRunnerPids()[0], "SIGKILL");
    }
    expect((await group.flush()).state).toBe("running");
    expect(await group.readTable()).toEqual([
      [1, 1],
      [2, 2],
      [3, 3],
      [4, 4],
    ]);
  });

  it("exits from an infinite loop when the server is killed, and does not inherit the server's tokens", async () => {
    const server = await new TestServer().start({}, { env: { OGAWA_SERVER_TOKEN: "secret-0123456789ab" } });
    server.headers.authorization = "Bearer secret-0123456789ab";
    const group = await registerFunctionBody(
      server,
      "g",
      "require('node:fs').writeFileSync('env', JSON.stringify(process.env)); for (;;);",
    );
    await group.send("s", createTuples([1, 1], [2, 2]));
    await expect.poll(() => readFileSync(join(server.home, "env"), "utf8")).toContain("PATH");
    expect(readFileSync(join(server.home, "env"), "utf8")).not.toContain("secret");
    const statPath = `/proc/${server.getRunnerPids()[0]}/stat`;
    await server.stop("SIGKILL");
    await expect.poll(() => !existsSync(statPath) || / Z /.test(readFileSync(statPath, "utf8"))).toBe(true);
  });

  it("exits when the server is killed while the runner is idle", async () => {
    const server = await new TestServer().start();
    const group = await server.register("g", `${STREAM_CQL} REGISTER QUERY q SELECT v FROM s`);
    await group.send("s", createTuples([1, 1]), "?flush=true");
    const statPath = `/proc/${server.getRunnerPids()[0]}/stat`;
    // Wait until the watchdog stops polling.
    await setTimeout(300);
    await server.stop("SIGKILL");
    await expect.poll(() => !existsSync(statPath) || / Z /.test(readFileSync(statPath, "utf8"))).toBe(true);
  });

  it("stops although the state getter never returns", async () => {
    const server = await new TestServer().start({ "engine.functionTimeout": "1s", "engine.checkpointInterval": "off" });
    const members = "get state() { while (this.called); return 0; } set state(_) {}";
    const group = await registerFunctionBody(server, "g", "this.called = true; return [];", { members });
    await group.send("s", createTuples([1, 1]), "?flush=true");
    expect(expectReply(await group.request("POST", "/stop"), 200).state).toBe("stopped");
    await expect.poll(() => server.log).toContain("FUNCTION_TIMEOUT");
  });

  it("blocks the group if a timer callback never returns", async () => {
    const server = await new TestServer().start({ "engine.functionTimeout": "500ms" });
    const group = await registerFunctionBody(server, "g", "setTimeout(() => { for (;;); }, 100); return [];");
    await group.send("s", createTuples([1, 1], [2, 2]));
    expect(await group.waitUntilBlocked()).toMatchObject({ code: "FUNCTION_TIMEOUT", time: toIsoTime(2) });
  });
});

describe("a query with unbounded cost", () => {
  const BACKTRACKING_CQL =
    "REGISTER STREAM s (t VARCHAR); REGISTER QUERY slow SELECT t FROM s WHERE REGEXP_FIRSTSEARCH(t, '^(a+)+$') IS NULL";

  it("blocks the group after engine.queryTimeout and is named in the status", async () => {
    const server = await new TestServer().start({ "engine.queryTimeout": "500ms" });
    const group = await server.register("g", BACKTRACKING_CQL);
    // Wait until the watchdog stops polling, so that the request has to wake it.
    await setTimeout(300);
    await group.send("s", [[`${"a".repeat(60)}b`]]);
    expect(await group.waitUntilBlocked()).toMatchObject({
      query: "slow",
      message: expect.stringContaining("queryTimeout"),
    });
  });

  it("can be replaced while it runs", async () => {
    const server = await new TestServer().start();
    const group = await server.register("g", BACKTRACKING_CQL);
    await group.send("s", [[`${"a".repeat(60)}b`]]);
    await server.register(
      "g",
      "REGISTER STREAM s (t VARCHAR); REGISTER QUERY q SELECT LENGTH(t) AS n FROM s",
      "?replace=true",
    );
    await group.flush();
    expect(await group.readRows()).toMatchObject([{ n: 61 }]);
  });

  it("blocks the group instead of filling the disk with RSTREAM output for a one-year gap", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      `${STREAM_CQL} REGISTER QUERY q RSTREAM[1 MILLISECOND] (SELECT v FROM s[ROWS 100])`,
    );
    await group.send("s", createTuples(...Array(100).fill([-3e7, 1]), [0, 2]));
    expect(await group.waitUntilBlocked()).toMatchObject({ code: "EVALUATION_FAILED", query: "q" });
    expectReply(await group.request("DELETE"), 204);
  });
});

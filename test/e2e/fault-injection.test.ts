import { describe, expect, test } from "vitest";
import { createCallCql, createFunctionSource, registerFunctionSource } from "../support/functions.ts";
import { createTuples, expectReply, TestServer, toIsoTime } from "../support/server.ts";

const MISMATCH = "FUNCTION_RESULT_MISMATCH";
const TOO_LONG = "FUNCTION_RESULT_TOO_LONG";
const RETURNS = "n INT, t VARCHAR(2), d DECIMAL(2)";
const THREE_INSTANTS = createTuples([1, 1], [2, 2], [3, 3]);

/** The expected block code, or the expected output row. */
type Outcome = string | unknown[];
/** The code that the function runs at the second instant, and the outcome with verify mode on and, if different, off. */
type FaultCase = [action: string, verifiedOutcome: Outcome, unverifiedOutcome?: Outcome];

const INVALID_RESULTS: FaultCase[] = [
  ["throw new Error('no')", "KFSP42401-E"],
  ["return Promise.reject(null)", "KFSP42401-E"],
  ["return null", "KFSP42400-E"],
  ["return", "KFSP42400-E"],
  ["return [[2, 'a', 1], undefined]", "KFSP42403-E"],
  ["return [[2, null, 1]]", "KFSP42403-E"],
  ["return 2", MISMATCH],
  ["return [2]", MISMATCH],
  ["return [[{}, 'a', 1]]", MISMATCH],
  ["return [[2, Symbol(), 1]]", MISMATCH],
  ["return [['two', true, new Date(0)]]", MISMATCH, ["two", true, "1970-01-01T00:00:00.000Z"]],
  ["return [[2 ** 31, 'a', 1]]", MISMATCH, [2 ** 31, "a", 1]],
  ["return [[2, 'a', 1, 'extra']]", MISMATCH, [2, "a", 1]],
  ["return [[2, 'a']]", MISMATCH, "KFSP42403-E"],
  ["return [[2, 'abc', 1]]", TOO_LONG, [2, "abc", 1]],
  ["return [[2, 'a', '12.5']]", TOO_LONG, [2, "a", 12.5]],
];
const EXITS: FaultCase[] = [
  ["process.exit(0)", "FUNCTION_EXITED"],
  ["process.kill(process.pid, 'SIGKILL')", "FUNCTION_EXITED"],
  ["return new Promise(() => setTimeout(() => { throw null; }))", "FUNCTION_EXITED"],
];
const HANGS: FaultCase[] = [
  ["for (;;) {}", "FUNCTION_TIMEOUT"],
  ["return new Promise(() => {})", "FUNCTION_TIMEOUT"],
];
const MEMORY_LEAKS: FaultCase[] = [
  ["for (const arrays = []; ; ) arrays.push(new Array(1e5).fill(0.5))", "OUT_OF_MEMORY"],
  ["for (const arrays = []; ; ) arrays.push(Buffer.alloc(1e6, 1))", "OUT_OF_MEMORY"],
];

describe.each([true, false])("with verify mode %s", (isVerifyMode) => {
  test.each([
    ["invalid results", INVALID_RESULTS, {}],
    ["process exits", EXITS, {}],
    ["hangs", HANGS, { "engine.functionTimeout": "1s" }],
    ["memory leaks", MEMORY_LEAKS, { "engine.maxGroupMemory": "200MiB" }],
  ])("%s block only the affected group, at the failing instant", async (_, cases, properties) => {
    const server = await new TestServer().start({ "engine.externalStreamFuncVerifyMode": isVerifyMode, ...properties });
    const unaffected = await registerFunctionSource(server, "unaffected", createFunctionSource("return [[v]];"));
    for (const [action, verifiedOutcome, unverifiedOutcome = verifiedOutcome] of cases) {
      const outcome = isVerifyMode ? verifiedOutcome : unverifiedOutcome;
      const logOffset = server.log.length;
      const group = await registerFunctionSource(
        server,
        "g",
        createFunctionSource(`if (v === 2) { ${action}; } return [[v, "a", 1]];`),
        RETURNS,
      );
      await group.send("s", THREE_INSTANTS);
      if (typeof outcome === "string") {
        expect(await group.waitUntilBlocked(), action).toMatchObject({ code: outcome, query: "q", time: toIsoTime(2) });
        expect(await group.readTable(), action).toEqual([[1, 1, "a", 1]]);
        expect((await group.getStatus()).streams[0].queued, action).toBe(2);
        await expect.poll(() => server.log.slice(logOffset)).toContain(outcome);
      } else {
        await group.flush();
        expect((await group.readTable()).slice(1), action).toEqual([
          [2, ...outcome],
          [3, 3, "a", 1],
        ]);
      }
      expectReply(await group.request("DELETE"), 204);
    }
    await unaffected.send("s", createTuples([1, 1]), "?flush=true");
    expect(await unaffected.readTable()).toEqual([[1, 1]]);
  });
});

test("reports the stack frames of user code, or the mismatched column, in the status", async () => {
  const server = await new TestServer().start();
  const thrower = await registerFunctionSource(
    server,
    "thrower",
    createFunctionSource("throw new RangeError('sensor gone');"),
  );
  const mistyped = await registerFunctionSource(
    server,
    "mistyped",
    createFunctionSource("return [[1, 2, 3]];"),
    RETURNS,
  );
  for (const group of [thrower, mistyped]) await group.send("s", THREE_INSTANTS);
  expect((await thrower.waitUntilBlocked()).stack).toMatch(
    /^RangeError: sensor gone\n.*\(functions\/thrower.ts:5:11\)$/,
  );
  expect(await mistyped.waitUntilBlocked()).toMatchObject({
    column: "t",
    message: expect.stringContaining("VARCHAR(2)"),
  });
});

test.each([
  ["an exception in a timer callback", "setTimeout(() => { throw new Error('late'); }, 50)", "FUNCTION_EXITED", "late"],
  ["an unhandled rejection", "Promise.reject(new Error('late'))", "FUNCTION_EXITED", "late"],
  ["a closure in state", "this.state.next = () => v", "FUNCTION_STATE_INVALID", "state.next"],
])("blocks the group on %s outside a call", async (_, action, code, expectedMessage) => {
  const server = await new TestServer().start({ "engine.checkpointInterval": "100ms" });
  const group = await registerFunctionSource(
    server,
    "g",
    createFunctionSource(`${action}; return [[v]];`, "state: any = {};"),
  );
  await group.send("s", createTuples([1, 1], [2, 2]));
  expect(await group.waitUntilBlocked()).toMatchObject({ code, message: expect.stringContaining(expectedMessage) });
});

test("blocks the group when a downstream query reads an unverified value of the wrong type", async () => {
  const server = await new TestServer().start({ "engine.externalStreamFuncVerifyMode": false });
  const downstreamCql = "REGISTER QUERY downstream SELECT n + 1 AS m FROM q;";
  const group = await registerFunctionSource(
    server,
    "g",
    createFunctionSource("return [[v === 2 ? 'two' : v]];"),
    "n INT",
    downstreamCql,
  );
  await group.send("s", THREE_INSTANTS);
  expect(await group.waitUntilBlocked()).toMatchObject({ code: "EVALUATION_FAILED", time: toIsoTime(2) });
  expect([await group.readTable(), await group.readTable("downstream")]).toEqual([[[1, 1]], [[1, 2]]]);
});

test("rejects a registration whose class cannot be loaded or constructed, and leaves no runner process", async () => {
  const server = await new TestServer().start({ "engine.functionTimeout": "1s" });
  for (const [code, expectedMessage] of [
    ["export default class {", "functions/f.ts:1:23"],
    ["export default class {}", "executeStreamFunc"],
    [createFunctionSource("", "constructor() { throw new Error('no model'); }"), "no model"],
    [createFunctionSource("", "constructor() { for (;;) {} }"), "engine.functionTimeout"],
    [createFunctionSource("", "constructor() { process.exit(3); }"), "ended its process"],
    [`await new Promise(() => {}); ${createFunctionSource("")}`, "engine.functionTimeout"],
  ]) {
    const reply = await server.writeFile("functions/f.ts", code).request("PUT", "/v1/groups/g", createCallCql("f"));
    expect(expectReply(reply, 400, "INVALID_FUNCTION").message).toContain(expectedMessage);
  }
  expect((await server.request("GET", "/v1/groups")).json.groups).toEqual([]);
  await expect.poll(() => server.getRunnerPids()).toEqual([]);
});

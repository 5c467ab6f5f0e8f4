import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { createFunctionSource, registerFunctionBody, registerFunctionSource } from "../support/functions.ts";
import { createTuples, TestServer } from "../support/server.ts";

const LOG_CALL = 'require("node:fs").appendFileSync("calls", String(v));';

it.each([
  ["no fields", "", "", "123"],
  ["a constant field", "url = 'http://a/';", "", "123"],
  ["state = null", "state = null;", "", "123"],
  ["a field that a call after the checkpoint creates", "", "if (v === 2) this.last = v;", "1223"],
])("a crash repeats calls of a class with %s only to rebuild it", async (_, members, body, expectedCalls) => {
  const server = await new TestServer().start({ "engine.checkpointInterval": "off" });
  const group = await registerFunctionBody(server, "g", `${LOG_CALL} ${body} return [[this.last ?? 0]];`, { members });
  for (const [i, signal] of (["SIGTERM", "SIGKILL"] as const).entries()) {
    await group.send("s", createTuples([i + 1, i + 1]), "?flush=true");
    await server.stop(signal);
    await server.start();
  }
  await group.send("s", createTuples([3, 3]), "?flush=true");
  expect(readFileSync(join(server.home, "calls"), "utf8")).toBe(expectedCalls);
  expect((await group.readTable()).at(-1)).toEqual([3, body ? 2 : 0]);
});

it("two queries share the module variables of their file across restarts, and keep their own fields", async () => {
  const server = await new TestServer().start();
  const members = "#count = 0; initialize() { shared = undefined; format = (n) => [[n]]; }";
  const body = "this.sum ??= shared ??= { total: 0 }; return format(100 * ++this.#count + (this.sum.total += v));";
  const code = `let shared, format; ${createFunctionSource(body, members)}`;
  const group = await registerFunctionSource(server, "g", code, undefined, "REGISTER QUERY q2 $*test.f(r)");
  await group.send("s", createTuples([1, 1], [2, 2]), "?flush=true");
  await server.restart();
  await group.send("s", createTuples([3, 4]), "?flush=true");
  await group.send("r", createTuples([4, 8]), "?flush=true");
  expect(await group.readTable("q2")).toEqual([[4, 115]]);
});

it("a class whose fields cannot be saved blocks, and its replacement loses no call", async () => {
  const server = await new TestServer().start({ "engine.checkpointInterval": "50ms" });
  const [body, members] = ["return [[this.#total += v]];", "#total = 0;"];
  const group = await registerFunctionBody(server, "g", `if (v === 2) this.callback = () => {}; ${body}`, { members });
  await group.send("s", createTuples([1, 1]), "?flush=true");
  await server.restart();
  await group.send("s", createTuples([2, 2], [3, 4]));
  expect((await group.waitUntilBlocked()).message).toContain("this.callback is a function");
  await registerFunctionBody(server, "g", body, { members });
  await group.flush();
  expect((await group.readRows()).map(({ n }) => n)).toEqual([1, 3, 7]);
});

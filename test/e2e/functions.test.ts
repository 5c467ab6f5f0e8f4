import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCallCql, createFunctionSource, registerFunctionSource } from "../support/functions.ts";
import { createTuples, expectReply, TestServer } from "../support/server.ts";

test("runs the example query files", async () => {
  const server = new TestServer();
  for (const path of ["functions", "queries", "config/ExternalFunctionDefinition.xml"]) {
    cpSync(new URL(`../../${path}`, import.meta.url), join(server.home, path), { recursive: true });
  }
  await server.start();
  const results = [];
  for (const [name, query] of Object.entries({ plant: "smooth", alarms: "alarms", sites: "located" })) {
    const group = await server.register(name, readFileSync(join(server.home, `queries/${name}.cql`)));
    expect((await group.getStatus()).warnings).toEqual([]);
    if (name === "alarms") await group.send("limits", [["pump", 15]]);
    await group.send("readings", createTuples([1, "pump", 10], [2, "pump", 20]), "?flush=true");
    results.push((await group.readTable(query)).at(-1));
  }
  expect(results).toEqual([
    [2, "pump", 15],
    [2, "pump", 20, 15],
    [2, "pump", "Cellar", 20],
  ]);
});

test("uses the pinned code across stops and restarts, until the group is replaced", async () => {
  const server = await new TestServer().writeFile("functions/factor.ts", "export default 10;").start();
  const code = `import factor from "./factor"; ${createFunctionSource("return [[v * factor]];")}`;
  const group = await registerFunctionSource(server, "g", code);
  rmSync(join(server.home, "functions"), { recursive: true });
  for (const action of ["/stop", "/start"]) expectReply(await group.request("POST", action), 200);
  await group.send("s", createTuples([1, 1]), "?flush=true");
  await server.restart();
  await group.send("s", createTuples([2, 2]), "?flush=true");
  server.writeFile("functions/factor.ts", "export default 100;").writeFile("functions/g.ts", code);
  await server.register("g", createCallCql("g"), "?replace=true");
  await group.send("s", createTuples([3, 3]), "?flush=true");
  expect((await group.readRows()).map(({ n }) => n)).toEqual([10, 20, 300]);
});

test("chains functions, with one instance per query", async () => {
  const server = await new TestServer().start();
  const code = createFunctionSource("return Promise.resolve([[this.state += v]]);", "state = 0;");
  const group = await registerFunctionSource(server, "g", code, "n INT", "REGISTER QUERY twice $*test.f(q) AS (m);");
  await group.send("s", createTuples([1, 1], [2, 2], [3, 3]), "?flush=true");
  expect((await group.readRows("twice")).map(({ m }) => m)).toEqual([1, 4, 10]);
});

test("supports the package's Timestamp and Decimal in state and in results", async () => {
  const server = await new TestServer().start();
  const state = "state = { sum: new Decimal('0.1'), since: new Timestamp(0, 1000) };";
  const body = "this.state.sum = this.state.sum.plus(v); return [Object.values(this.state)];";
  const code = `import { Decimal, Timestamp } from "ogawa"; ${createFunctionSource(body, state)}`;
  const group = await registerFunctionSource(server, "g", code, "total DECIMAL, since TIMESTAMP");
  await group.send("s", createTuples([1, 1]), "?flush=true");
  await server.restart("SIGTERM");
  await group.send("s", createTuples([2, 2]), "?flush=true");
  expect((await group.readTable())[1]).toEqual([2, 3.1, "1970-01-01T00:00:00.000001Z"]);
});

test("calls initialize after restoring state, and terminate on stop and delete", async () => {
  const server = await new TestServer().start();
  const createHook = (name: string) => `async ${name}() { await null; console.log("hook ${name}", this.state); }`;
  const code = createFunctionSource(
    "return [[this.state += v]];",
    `state = 0; ${createHook("initialize")} ${createHook("terminate")}`,
  );
  const group = await registerFunctionSource(server, "g", code);
  await group.send("s", createTuples([1, 5]), "?flush=true");
  for (const action of ["/stop", "/start"]) expectReply(await group.request("POST", action), 200);
  await group.send("s", createTuples([2, 1]), "?flush=true");
  expectReply(await group.request("DELETE"), 204);
  await expect
    .poll(() => server.log.match(/(?<=hook )\w+ \d/g))
    .toEqual(["initialize 0", "terminate 5", "initialize 5", "terminate 6"]);
});

test("logs console output with the group, the query and source-mapped line numbers", async () => {
  const server = await new TestServer().start();
  const group = await registerFunctionSource(
    server,
    "logging",
    createFunctionSource("console.error(new Error('hello')); return [];"),
  );
  await group.send("s", createTuples([1, 1]), "?flush=true");
  await expect.poll(() => server.log).toMatch(/hello.*\n/);
  expect(JSON.parse(server.log.match(/.*hello.*/)?.[0] ?? "")).toMatchObject({
    group: "logging",
    query: "q",
    msg: expect.stringContaining("functions/logging.ts:5"),
  });
});

test.each(["a group stop", "a server crash"])(
  "terminates a function's timers and child processes on %s",
  async (trigger) => {
    const server = await new TestServer().start();
    const body = "setInterval(() => {}, 5); return [[process.pid], [spawn('sleep', ['120']).pid]];";
    const group = await registerFunctionSource(
      server,
      "g",
      `import { spawn } from "node:child_process"; ${createFunctionSource(body)}`,
    );
    await group.send("s", createTuples([1, 1]), "?flush=true");
    const pids = (await group.readRows()).map(({ n }) => n);
    const getLivePids = () => {
      const processTable = execFileSync("ps", ["-A", "-o", "pid=,stat="], { encoding: "utf8" });
      return pids.filter((pid) => new RegExp(`^\\s*${pid} +[^Z ]`, "m").test(processTable));
    };
    expect(getLivePids()).toHaveLength(2);
    if (trigger === "a group stop") expectReply(await group.request("POST", "/stop"), 200);
    else await server.stop("SIGKILL");
    await expect.poll(getLivePids).toEqual([]);
  },
);

test("rejects only the groups that depend on a malformed definition file", async () => {
  const server = await new TestServer().writeFile("config/ExternalFunctionDefinition.xml", "<broken>").start();
  await registerFunctionSource(server, "independent", createFunctionSource("return [];"));
  const reply = await server.request("PUT", "/v1/groups/g", "REGISTER STREAM s (v INT); REGISTER QUERY q $*a.f(s)");
  expect(expectReply(reply, 400, "INVALID_FUNCTION").message).toContain("ExternalFunctionDefinition.xml:1");
});

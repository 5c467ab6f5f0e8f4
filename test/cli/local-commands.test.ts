import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { TestServer } from "../support/server.ts";
import { PASSTHROUGH_CQL, parseNdjson, runShell, STREAM_CQL } from "./support.ts";

test("init creates a home whose query runs and whose test passes, and overwrites no file", async () => {
  const server = new TestServer().writeFile("demo/.gitignore", "existing");
  const initResult = await runShell(server, "ogawa init demo");
  expect(initResult.stdout).toContain("kept     demo/.gitignore");
  expect(readFileSync(join(server.home, "demo/.gitignore"), "utf8")).toBe("existing");

  const [, firstSteps] = /sample:\n(.*?)\n\n/s.exec(initResult.stdout) ?? [];
  expect(parseNdjson((await runShell(server, firstSteps)).stdout)).toHaveLength(62);

  // These links replace `npm install`.
  mkdirSync(join(server.home, "demo/node_modules"));
  symlinkSync(resolve("."), join(server.home, "demo/node_modules/ogawa"));
  symlinkSync(resolve("node_modules/vitest"), join(server.home, "demo/node_modules/vitest"));
  const testResult = await runShell(server, `cd demo && PATH="${resolve("node_modules/.bin")}:$PATH" npm test`);
  expect(testResult.exitCode, testResult.stdout + testResult.stderr).toBe(0);
});

test("check prints columns and plans, and leaves no files", async () => {
  const server = new TestServer().writeFile("a.cql", PASSTHROUGH_CQL);
  expect((await runShell(server, "ogawa check a.cql")).stdout).toContain(
    "query q, a stream (sensor VARCHAR, value DOUBLE)",
  );
  expect(JSON.parse((await runShell(server, "ogawa check a.cql --json")).stdout).queries[0].plan).toContain("readings");
  expect(existsSync(join(server.home, "data"))).toBe(false);
  expect(readdirSync(join(server.home, "tmp"))).toEqual([]);
});

test("check prints a caret under the error location", async () => {
  const server = new TestServer().writeFile(
    "a.cql",
    `${STREAM_CQL}\nREGISTER QUERY q SELECT '温度', valu FROM readings;`,
  );
  const { exitCode, stdout, stderr } = await runShell(server, "ogawa check a.cql --json");
  expect(exitCode).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ code: "INVALID_QUERY", file: "a.cql", line: 2, column: 31 });
  expect(stderr).toContain(`  2 | REGISTER QUERY q SELECT '温度', valu FROM readings;\n    | ${" ".repeat(32)}^`);
});

test.for([
  ["ogawa --version", 0, /^\d+\.\d+\.\d+\n$/],
  ["ogawa chek", 2, /Did you mean check/],
  ["ogawa check", 2, /missing required argument/],
  ["ogawa check missing.cql", 1, /Cannot read missing.cql: no such file/],
  ["ogawa run a.cql reading=a.cql", 2, /Did you mean readings/],
  ["ogawa run a.cql --set stream.maxDely=1s", 1, /Did you mean stream.maxDelay/],
  ["ogawa list --url nonsense", 2, /URL/],
] as const)("%s exits with code %i", async ([command, expectedExitCode, expectedOutput]) => {
  const { exitCode, stdout, stderr } = await runShell(new TestServer().writeFile("a.cql", PASSTHROUGH_CQL), command);
  expect(stdout + stderr).toMatch(expectedOutput);
  expect(exitCode).toBe(expectedExitCode);
});

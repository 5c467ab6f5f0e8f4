import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTuples, TestGroup, TestServer, toIsoTime } from "../support/server.ts";
import {
  createCsv,
  createCsvRows,
  createRange,
  PASSTHROUGH_CQL,
  parseNdjson,
  runShell,
  STREAM_CQL,
  spawnShell,
  wrapInTerminal,
} from "./support.ts";

async function startServerWithGroup(properties?: Record<string, unknown>) {
  const server = await new TestServer().start(properties);
  if (properties?.["server.token"]) server.headers.authorization = `Bearer ${properties["server.token"]}`;
  return { server, group: await server.register("g", PASSTHROUGH_CQL) };
}

test("the commands register, start, send to, replace, stop and delete a group", async () => {
  const server = (await new TestServer().start())
    .writeFile("g.cql", `SET stream.latePolicy = discard; ${PASSTHROUGH_CQL}`)
    .writeFile("a.csv", createCsv([2, 1]));
  const runOgawa = (args: string) => runShell(server, `ogawa ${args}`);
  expect((await runOgawa("register g.cql --no-start")).stdout).toBe("g is stopped.\n");
  expect((await runOgawa("start g")).stdout).toBe("g is running.\n");
  expect(JSON.parse((await runOgawa("send g readings a.csv --json")).stdout)).toMatchObject({ accepted: 2, late: 0 });
  expect((await runOgawa("flush g")).stdout).toMatch(/^q +stream +readings +2 /m);
  expect((await runOgawa("list")).stdout).toMatch(/^g +running +2 +0 +0 +2$/m);
  expect(await runOgawa("send g readings a.csv")).toMatchObject({
    exitCode: 5,
    stderr: expect.stringContaining("1 tuple arrived late"),
  });
  expect(parseNdjson((await runOgawa("tail g --set-aside readings --no-follow")).stdout)).toMatchObject([
    { _reason: "late" },
  ]);

  server.writeFile("g.cql", `${PASSTHROUGH_CQL} REGISTER QUERY latest SELECT value FROM readings [ROWS 1];`);
  expect(await runOgawa("register g.cql")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("--replace") });
  expect((await runOgawa("register g.cql --replace")).stdout).toContain("restart with empty state: latest.");
  await new TestGroup(server, "g").send("readings", createTuples([9, "a", 9]), "?flush=true");
  expect((await runOgawa("tail g latest")).stdout).toBe('{"value":9}\n');
  expect(JSON.parse((await runOgawa("stop g --json")).stdout).state).toBe("stopped");
  expect((await runOgawa("delete g")).exitCode).toBe(0);
  expect(JSON.parse((await runOgawa("status g --json")).stdout).code).toBe("NOT_FOUND");
  await server.stop();
  expect(await runOgawa("list")).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("ogawa serve") });
});

test("tail prints an invalid tuple's raw text and its error", async () => {
  const { server } = await startServerWithGroup();
  await runShell(server, `echo '["soon", "a", 1]' | ogawa send g readings --skip-invalid`);
  expect(parseNdjson((await runShell(server, "ogawa tail g --set-aside readings --no-follow")).stdout)).toMatchObject([
    { _reason: "invalid", _raw: '["soon", "a", 1]', _error: expect.stringContaining("soon") },
  ]);
});

test("serve and register warn of a function file that changed after it was pinned", async () => {
  const createSource = (factor: number) =>
    `export default class { state = null; executeStreamFunc = () => [[${factor}]]; }`;
  const server = new TestServer()
    .writeFile("functions/f.ts", createSource(1))
    .writeFile(
      "g.cql",
      `${STREAM_CQL} REGISTER FUNCTION my.f RETURNS (n INT) FROM 'f.ts'; REGISTER QUERY q $*my.f(readings);`,
    );
  const startServer = () => server.start({}, { args: [join(server.home, "g.cql")] });
  await startServer();
  expect((await runShell(server, "ogawa register g.cql")).stdout).toBe("g is running.\n");
  await server.stop();
  server.writeFile("functions/f.ts", createSource(2));
  await startServer();
  await expect.poll(() => server.log).toContain("functions/f.ts has changed");
  expect((await runShell(server, "ogawa register g.cql")).stdout).toMatch(/f\.ts has changed.*--replace/);
  await runShell(server, "ogawa register g.cql --replace");
  expect((await runShell(server, "ogawa register g.cql")).stdout).toBe("g is running.\n");
});

test("reads the token from --token or OGAWA_TOKEN, and can send with an ingest token", async () => {
  const [fullToken, ingestToken] = ["full-0123456789abcdef", "ingest-0123456789abcdef"];
  const { server, group } = await startServerWithGroup({
    "server.token": fullToken,
    "server.ingestToken": ingestToken,
  });
  server.writeFile("a.csv", createCsv(createRange(100)));
  expect((await runShell(server, "ogawa list")).stderr).toContain("OGAWA_TOKEN");
  expect((await runShell(server, `ogawa list --token ${fullToken}`)).exitCode).toBe(0);
  const sendResult = await runShell(
    server,
    `OGAWA_TOKEN=${ingestToken} ogawa send g readings a.csv --flush --batch-size 500`,
  );
  expect(sendResult.exitCode, sendResult.stderr).toBe(0);
  expect(await group.readRows()).toHaveLength(100);
});

test("send uploads a large CSV file with an ingest token, which may not read the columns", async () => {
  const [fullToken, ingestToken] = ["full-0123456789abcdef", "ingest-0123456789abcdef"];
  const { server } = await startServerWithGroup({ "server.token": fullToken, "server.ingestToken": ingestToken });
  server.writeFile("a.csv", createCsv(createRange(150_000)));
  expect((await runShell(server, `ogawa send g readings a.csv --token ${ingestToken}`)).stdout).toContain(
    "Sent 150,000 tuples",
  );
});

test("send splits batches that exceed server.maxBodySize, and reports line numbers relative to the file", async () => {
  const { server, group } = await startServerWithGroup({ "server.maxBodySize": "16KiB" });
  const text = createCsv(createRange(5000));
  server.writeFile("a.csv", Buffer.from(`\ufeff${text}`, "utf16le")).writeFile("b.csv", `${text}soon,a,1\n`);
  expect((await runShell(server, "ogawa send g readings a.csv --flush")).exitCode).toBe(0);
  expect((await group.getStatus()).queries[0].lastSeq).toBe(5000);
  expect((await runShell(server, "ogawa send g readings b.csv")).stderr).toMatch(/b\.csv:5002: row 5001\b/i);
  server.writeFile("c.csv", createCsv([1], "a".repeat(20_000)));
  expect((await runShell(server, "ogawa send g readings c.csv")).stderr).toContain("server.maxBodySize");
});

test("send sorts an unordered file of several batches, with the stream's time zone and exact values", async () => {
  const server = await new TestServer().start();
  const group = await server.register(
    "g",
    `SET stream.timeZone = 'Asia/Tokyo';
    REGISTER STREAM s (ts TIMESTAMP(9), "a.b" VARCHAR(4) NULL, n BIGINT, d DECIMAL(30, 20), r REAL, day DATE);
    REGISTER QUERY q ISTREAM(SELECT * FROM s [RANGE 1 SECOND]);`,
  );
  const values = "9007199254740993,0.12345678901234567891,NaN,2026-02-03";
  const lines = createRange(24).map(
    (i) => `2026-01-02 ${String(23 - i).padStart(2, "0")}:00:00.000000001,${i ? "é" : ""},${values}\n`,
  );
  const text = `ts,a.b,n,d,r,day\n${lines.join("")}`;
  server.writeFile("a.csv", text).writeFile("b.csv", `${text}2999-01-01 00:00:00,a,${values}\n`);
  const rejected = await runShell(server, "ogawa send g s b.csv --batch-size 500 --sort");
  expect(rejected.stderr).toMatch(/b\.csv:26: row 25\b.*maxFutureSkew/i);
  expect(await runShell(server, "ogawa send g s a.csv --batch-size 500 --flush")).toMatchObject({
    exitCode: 0,
    stderr: "",
  });
  expect((await group.getStatus()).streams[0]).toMatchObject({ accepted: 24, late: 0 });
  expect((await runShell(server, "ogawa tail g -n 1 --no-follow")).stdout).toContain(
    '"ts":"2026-01-02T14:00:00.000000001Z","a.b":null,"n":9007199254740993,"d":0.12345678901234567891,"r":"NaN","day":"2026-02-03"',
  );
});

test("send sorts a file whose last row is out of order, and sets its invalid rows aside", async () => {
  const server = await new TestServer().start();
  const group = await server.register("g", PASSTHROUGH_CQL);
  const rowCount = 250_000;
  server.writeFile("a.csv", `\uFEFFTitle\n${createCsv([...createRange(rowCount), -1])}soon,"a\nb",1`);
  server.writeFile("b.json", `[["${toIsoTime(rowCount)}", "a", 1], 7, {"ts": "never"}]`);
  const { exitCode, stdout } = await runShell(server, "ogawa send g readings a.csv b.json --skip-invalid --json");
  expect([exitCode, JSON.parse(stdout)]).toMatchObject([0, { accepted: rowCount + 2, late: 0, invalid: 3 }]);
  expect((await group.getStatus()).streams[0].setAside).toBe(3);
  const setAside = await runShell(server, "ogawa tail g --set-aside readings --no-follow");
  expect(parseNdjson(setAside.stdout).map(({ _raw }) => _raw)).toEqual(['soon,"a\nb",1', "7", '{"ts": "never"}']);
});

test("tail names the queries that could not take a late tuple", async () => {
  const server = await new TestServer().start();
  const group = await server.register(
    "g",
    `${STREAM_CQL} REGISTER QUERY q ISTREAM(SELECT * FROM readings [RANGE 1 SECOND]);`,
  );
  for (const second of [1000, 1]) await group.send("readings", createTuples([second, "a", 0]), "?flush=true");
  const { stdout } = await runShell(server, "ogawa tail g --set-aside readings --no-follow");
  expect(parseNdjson(stdout)).toMatchObject([{ _reason: "late", _queries: ["q"] }]);
});

test.for(["evaluate", "discard"])(
  "send counts late rows once in an error's row number, with latePolicy %s",
  async (policy) => {
    const server = await new TestServer().start();
    const group = await server.register("g", `SET stream.latePolicy = ${policy}; ${PASSTHROUGH_CQL}`);
    await group.send("readings", createTuples([1000, "a", 0]), "?flush=true");
    server.writeFile("a.csv", `${createCsv(createRange(50))}soon,a,1\n`).writeFile("b.csv", createCsv([1]));
    expect((await runShell(server, "ogawa send g readings a.csv --batch-size 500")).stderr).toMatch(
      /csv:52: row 51\b/i,
    );
    await group.flush();
    expect((await runShell(server, "ogawa send g readings b.csv --flush")).exitCode).toBe(policy === "discard" ? 5 : 0);
  },
);

test("start and register --replace report whether a blocked group blocks again", async () => {
  const createSource = (failingValue: number) => `export default class {
    state = null;
    executeStreamFunc([[[, , value]]]) { if (value === ${failingValue}) throw new Error("bad"); return [[value]]; }
  }`;
  const cql = `${STREAM_CQL} REGISTER FUNCTION my.f RETURNS (n DOUBLE) FROM 'f.ts'; REGISTER QUERY q $*my.f(readings);`;
  const server = await new TestServer().writeFile("functions/f.ts", createSource(1)).writeFile("g.cql", cql).start();
  const group = await server.register("g", cql);
  await group.send("readings", createTuples([1, "a", 1], [2, "a", 2]), "?flush=true");
  for (const command of ["ogawa start g", "ogawa register g.cql --replace"]) {
    expect(await runShell(server, command)).toMatchObject({
      exitCode: 4,
      stdout: expect.stringContaining("g is blocked."),
    });
  }
  server.writeFile("functions/f.ts", createSource(3));
  expect(await runShell(server, "ogawa register g.cql --replace")).toMatchObject({
    exitCode: 0,
    stdout: "g is running.\n",
  });
});

test("send and tail resume after a server crash, and deliver each row exactly once", async () => {
  const { server, group } = await startServerWithGroup();
  const tail = spawnShell(server, "exec ogawa tail g --all");
  const send = spawnShell(server, "ogawa send g readings --batch-size 2000 --flush");
  // The second half is withheld until the crash, so that send cannot finish before it.
  send.child.stdin.write(createCsv(createRange(10_000)));
  await expect.poll(() => tail.result.stdout).not.toBe("");
  await server.stop("SIGKILL");
  send.child.stdin.end(createCsvRows(createRange(10_000, 10_000)));
  await server.start(undefined, { args: ["--port", new URL(server.url).port] });
  expect(await send.completion).toMatchObject({ exitCode: 0, stdout: "Sent 20,000 tuples to readings in g.\n" });
  await group.send("readings", createTuples([20_000, "a", 20_000]), "?flush=true");
  await expect.poll(() => tail.result.stdout.endsWith('"value":20000}\n')).toBe(true);
  expect(parseNdjson(tail.result.stdout).map(({ value }) => value)).toEqual(createRange(20_001));
  expect(parseNdjson((await runShell(server, "ogawa tail g -n 2 --no-follow")).stdout)).toMatchObject([
    { _seq: 20_000 },
    {},
  ]);
});

test("send retries while the group is stopped, and draws a progress bar on a terminal", async () => {
  const { server, group } = await startServerWithGroup();
  server.writeFile("a.csv", createCsv([1, 2]));
  await group.request("POST", "/stop");
  expect((await runShell(server, "ogawa send g readings a.csv --retry-for 0")).exitCode).toBe(1);
  const { result, completion } = spawnShell(server, wrapInTerminal("ogawa send g readings a.csv"));
  await expect.poll(() => result.stdout).toContain("Retrying");
  await group.request("POST", "/start");
  expect((await completion).stdout).toMatch(/█ 100% .*Sent 2 tuples/s);
});

test("send forwards the lines of a slow pipe without waiting for a full batch", async () => {
  const { server, group } = await startServerWithGroup();
  const { child, completion } = spawnShell(server, "ogawa send g readings");
  child.stdin.write(createCsv([1]));
  await expect.poll(() => group.readTable()).toEqual([[1, "a", 1]]);
  child.stdin.end(createCsvRows([2]));
  expect((await completion).stdout).toContain("Sent 2 tuples");
});

test("a backup of a running server can be restored as its data directory", async () => {
  const { server, group } = await startServerWithGroup();
  await group.send("readings", createTuples([1, "a", 1]), "?flush=true");
  expect((await runShell(server, "ogawa backup saved")).exitCode).toBe(0);
  await server.stop();
  rmSync(join(server.home, "data"), { recursive: true });
  renameSync(join(server.home, "saved"), join(server.home, "data"));
  await server.start();
  expect(await group.readTable()).toEqual([[1, "a", 1]]);
});

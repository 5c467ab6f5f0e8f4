import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, renameSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { createFunctionSource, registerFunctionBody } from "../support/functions.ts";
import { BIN, createTuples, expectReply, TestGroup, TestServer } from "../support/server.ts";

const COUNTER_STATE = { members: "state = 0;" };
const ACCUMULATE = "return [[this.state += v]];";
const createKeyHeader = (idempotencyKey: string) => ({ "idempotency-key": idempotencyKey });
/** prlimit and strace exist only on Linux. */
const itOnLinux = it.runIf(process.platform === "linux");

const KILL_COUNT = Number(process.env.KILLS ?? 6);

it("produces exactly-once, immutable output across SIGKILLs under load", { timeout: KILL_COUNT * 20_000 }, async () => {
  const server = await new TestServer().start({ "engine.checkpointInterval": "150ms" });
  server.writeFile("functions/count.ts", createFunctionSource("return [[++this.#count]];", "#count = 0;"));
  server.writeFile("functions/random.ts", createFunctionSource("return [[Math.floor(Math.random() * 1e9)]];"));
  const tail = `REGISTER FUNCTION test.count RETURNS (n INT) FROM 'count.ts'; REGISTER QUERY counted $*test.count(s);
    REGISTER FUNCTION test.random RETURNS (n INT) FROM 'random.ts'; REGISTER QUERY random $*test.random(s);
    REGISTER QUERY previous DSTREAM (SELECT n FROM random[RANGE 1 MILLISECOND]);
    REGISTER QUERY windowed ISTREAM (SELECT SUM(v) AS n FROM s[ROWS 2])`;
  const registerGroup = () =>
    registerFunctionBody(server, "g", ACCUMULATE, { ...COUNTER_STATE, returns: "n BIGINT", tail });
  const group = await registerGroup();
  const batchSize = 20;
  const observedRows: unknown[] = [];
  let sentCount = 0;
  const sendNextBatch = async () => {
    const rows = Array.from({ length: batchSize }, (_, i): [number, number] => [
      (sentCount + i + 1) / 1000,
      sentCount + i + 1,
    ]);
    await group.send("s", createTuples(...rows), "", createKeyHeader(`from-${sentCount}`));
    sentCount += batchSize;
    observedRows.push(...(await group.request("GET", `/queries/random/output?after=${observedRows.length}`)).json.rows);
  };
  for (let round = 0; round < KILL_COUNT; round++) {
    const killTask = sleep(50 + ((round * 397) % 700)).then(async () => {
      if (round % 3 === 1) for (const pid of server.getRunnerPids()) spawnSync("kill", ["-9", String(pid)]);
      await sleep(round % 3 === 1 ? 200 : 0);
      await server.stop("SIGKILL");
    });
    // The only expected error is a broken connection, which fetch reports as a TypeError.
    const expectConnectionError = (error: unknown) => expect(error).toBeInstanceOf(TypeError);
    // The killed child processes can include the bundler.
    const replaceTask =
      round % 4 === 3 &&
      registerGroup().catch((error) => /bundler/.test(error.message) || expectConnectionError(error));
    await (async () => {
      for (;;) await sendNextBatch().then(() => sleep(10));
    })().catch(expectConnectionError);
    await Promise.all([killTask, replaceTask]);
    await server.start();
  }
  await sendNextBatch();
  await group.flush();
  const readValues = async (query: string) => (await group.readRows(query)).map(({ n }) => n);
  const createExpected = (computeValue: (i: number) => number) =>
    Array.from({ length: sentCount }, (_, i) => computeValue(i + 1));
  expect(await readValues("q")).toEqual(createExpected((i) => (i * (i + 1)) / 2));
  expect(await readValues("counted")).toEqual(createExpected((i) => i));
  expect(await readValues("windowed")).toEqual(createExpected((i) => 2 * i - 1));
  expect(await readValues("previous")).toEqual((await readValues("random")).slice(0, -1));
  expect((await group.readRows("random")).slice(0, observedRows.length)).toEqual(observedRows);
});

describe("an Idempotency-Key", () => {
  it("deduplicates concurrent requests, and persists across a SIGKILL and a group stop", async () => {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", ACCUMULATE, COUNTER_STATE);
    const sendDuplicate = (query = "") => group.send("s", createTuples([1, 5]), query, createKeyHeader("a"));
    const replies = await Promise.all(Array.from({ length: 8 }, () => sendDuplicate()));
    await server.restart();
    replies.push(await sendDuplicate("?flush=true"));
    expect(await group.readTable()).toEqual([[1, 5]]);
    expectReply(await group.request("POST", "/stop"), 200);
    expect([...replies, await sendDuplicate()]).toEqual(Array(10).fill({ accepted: 1, late: 0, waitingFor: [] }));
  });

  it("is scoped to a stream, is bound to one body, and is not consumed by a rejected request", async () => {
    const group = await registerFunctionBody(await new TestServer().start(), "g", ACCUMULATE, COUNTER_STATE);
    expectReply(await group.post("s", createTuples([1, "bad"]), "", createKeyHeader("a")), 400);
    await group.send("s", createTuples([1, 5]), "", createKeyHeader("a"));
    await group.send("r", createTuples([1, 6]), "", createKeyHeader("a"));
    expectReply(await group.post("s", createTuples([1, 6]), "", createKeyHeader("a")), 422, "KEY_REUSED");
  });
});

describe("retention", () => {
  it("expires rows by age, but retains the rows that a replay needs", async () => {
    const noCheckpoint = { "engine.checkpointInterval": "1h" };
    const server = await new TestServer().start({ ...noCheckpoint, "querygroup.outputRetention": "2s" });
    const group = await registerFunctionBody(server, "g", "return [[v]];", {
      tail: "REGISTER QUERY total SELECT SUM(n) AS n FROM q[ROWS 9]",
    });
    await group.send("s", createTuples([1, 1], [2, 2]), "?flush=true");
    await expect
      .poll(async () => (await group.request("GET", "/queries/q/output?after=1")).json)
      .toMatchObject({ code: "OUTPUT_EXPIRED", oldest: 3 });
    // Expiry is visible before it is committed, so force a commit.
    await group.flush();
    await server.stop("SIGKILL");
    // Restart with the default retention, so that the next row does not expire before it is read.
    await server.start(noCheckpoint);
    await group.send("s", createTuples([3, 4]), "?flush=true");
    expect((await group.request("GET", "/queries/q/output")).json).toMatchObject({
      rows: [{ _seq: 3, n: 4 }],
      next: 3,
    });
    expect((await group.request("GET", "/queries/total/relation")).json.rows).toEqual([{ n: 7 }]);
  });

  it("retains the newest rows that fit in querygroup.outputRetentionSize", async () => {
    const server = await new TestServer().start();
    const group = await server.register(
      "g",
      "SET querygroup.outputRetentionSize = 4KiB; REGISTER STREAM s (v INT); REGISTER QUERY q SELECT v FROM s",
    );
    await group.send(
      "s",
      Array.from({ length: 5000 }, (_, i) => [i]),
      "?flush=true",
    );
    const readRetainedRows = async () => (await group.request("GET", "/queries/q/output?limit=5000")).json.rows;
    // Each stored row takes 4 bytes (one INT), because rows with equal times share one timestamp.
    await expect.poll(async () => (await readRetainedRows()).length).toBeLessThanOrEqual(4096 / 4);
    expect((await readRetainedRows()).at(-1)).toMatchObject({ _seq: 5000, v: 4999 });
    expectReply(await group.request("GET", "/queries/q/output?after=0"), 410);
  });
});

describe("the data directory", () => {
  async function startWithOutput() {
    const server = await new TestServer().start();
    const group = await registerFunctionBody(server, "g", ACCUMULATE, COUNTER_STATE);
    await group.send("s", createTuples([1, 1], [2, 2]), "?flush=true");
    return {
      server,
      group,
      dataDirectory: join(server.home, "data"),
      groupFile: join(server.home, "data/groups/g.mdb"),
    };
  }

  it("is locked against a second server", async () => {
    const { server } = await startWithOutput();
    const secondServer = spawnSync(process.execPath, [BIN, "serve", "--home", server.home, "--port", "0"], {
      encoding: "utf8",
      timeout: 30_000,
    });
    expect([secondServer.status, secondServer.stdout + secondServer.stderr]).toEqual([
      1,
      expect.stringContaining("Another server"),
    ]);
  });

  it("rejects tuples below engine.minFreeDisk, but allows reads and deletes", async () => {
    const { server, group } = await startWithOutput();
    await server.stop();
    await server.start({ "engine.minFreeDisk": "1000000GiB" });
    expectReply(await group.post("s", createTuples([3, 3])), 507, "DISK_FULL");
    expect(await group.readTable()).toHaveLength(2);
    expectReply(await group.request("DELETE"), 204);
  });

  itOnLinux("does not acknowledge a failed write, and recovers when writes succeed again", async () => {
    const { server, group, groupFile } = await startWithOutput();
    const setFileSizeLimit = (size: unknown) =>
      execFileSync("prlimit", [`--pid=${server.process?.pid}`, `--fsize=${size}:unlimited`]);
    const largeBatch = Array.from({ length: 20_000 }, (_, i) => createTuples([3 + i / 1000, i])[0]);
    setFileSizeLimit(statSync(groupFile).size);
    expectReply(await group.post("s", largeBatch), 503);
    await expect.poll(() => group.readTable()).toHaveLength(2);
    setFileSizeLimit("unlimited");
    await expect.poll(async () => (await group.post("s", largeBatch)).status).toBe(202);
    expect((await group.flush()).streams[0]).toMatchObject({ accepted: 20_002, queued: 0 });
  });

  itOnLinux("is synced before the 202", async () => {
    const server = new TestServer();
    const tracePath = join(server.home, "trace");
    await server.start(
      {},
      { wrapper: ["strace", "-Df", "-y", "-s", "64", "-o", tracePath, "-e", "read,write,writev,pwrite64,fdatasync"] },
    );
    const group = await server.register("g", "REGISTER STREAM s (v INT)");
    await group.send("s", [[1]]);
    await expect.poll(() => readFileSync(tracePath, "utf8")).toContain("HTTP/1.1 202");
    const [, requestSyscalls] =
      /POST \/v1\/groups\/g\/streams(.*)HTTP\/1\.1 202/s.exec(readFileSync(tracePath, "utf8")) ?? [];
    // LMDB syncs the data, then writes its meta page through a descriptor opened with O_DSYNC.
    expect(requestSyscalls).toMatch(/fdatasync\(\d+<[^>]*g\.mdb>.*= 0\n.*pwrite64\(\d+<[^>]*g\.mdb>/s);
  });

  it.each<[string, (bytes: Buffer) => Buffer]>([
    ["overwritten", (bytes) => bytes.fill("junk")],
    ["overwritten after its header", (bytes) => bytes.fill(0, 8192)],
    ["truncated", (bytes) => bytes.subarray(0, 8192)],
    ["emptied", () => Buffer.alloc(0)],
    [
      "modified in one character",
      (bytes) => Buffer.from(bytes.toString("latin1").replaceAll("REGISTER", "REGISTAR"), "latin1"),
    ],
  ])("fails the startup and is not modified if a group file was %s", async (_, corrupt) => {
    const { server, groupFile } = await startWithOutput();
    await server.stop();
    const corruptBytes = corrupt(readFileSync(groupFile));
    writeFileSync(groupFile, corruptBytes);
    await expect(server.start()).rejects.toThrow(/g\.mdb is damaged/);
    expect(readFileSync(groupFile).equals(corruptBytes)).toBe(true);
  });

  it("is rejected if its format version is newer or unreadable", async () => {
    const { server, dataDirectory } = await startWithOutput();
    await server.stop();
    writeFileSync(join(dataDirectory, "format"), "99\n");
    await expect(server.start()).rejects.toThrow(/format version 99/);
    truncateSync(join(dataDirectory, "format"));
    await expect(server.start()).rejects.toThrow(/damaged/);
  });

  it("can be backed up online and restored in another home directory", async () => {
    const { server, group } = await startWithOutput();
    await group.send("s", createTuples([3, 4]));
    const backupDirectory = join(server.home, "backup");
    execFileSync(process.execPath, [BIN, "backup", backupDirectory, "--home", server.home]);
    await group.send("s", createTuples([4, 100]), "?flush=true");
    const restoredServer = new TestServer();
    renameSync(backupDirectory, join(restoredServer.home, "data"));
    const restored = new TestGroup(await restoredServer.start(), "g");
    await restored.send("s", createTuples([4, 8]), "?flush=true");
    expect(await restored.readTable()).toEqual([
      [1, 1],
      [2, 3],
      [3, 7],
      [4, 15],
    ]);
  });
});

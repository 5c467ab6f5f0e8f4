import { readdirSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { TestServer, toIsoTime } from "../support/server.ts";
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

/** Enough rows for several batches. */
const ROW_COUNT = 100_000;
const parseValues = (stdout: string) => parseNdjson(stdout).map(({ value }) => value);
const createHome = (cql = PASSTHROUGH_CQL) => new TestServer().writeFile("a.cql", cql);

test("sorts small files, and merges several files of one stream", async () => {
  const home = createHome()
    .writeFile("a.csv", createCsv([5, 1, 3]))
    .writeFile("b.json.gz", gzipSync(JSON.stringify([4, 2].map((second) => [toIsoTime(second), "b", second]))));
  const { exitCode, stdout } = await runShell(home, "ogawa run a.cql readings=a.csv readings=b.json.gz");
  expect([exitCode, parseValues(stdout)]).toEqual([0, [1, 2, 3, 4, 5]]);
});

test("merges streams by event time, and an exhausted stream does not delay the others", async () => {
  const home = createHome(`${STREAM_CQL} REGISTER STREAM limits (ts TIMESTAMP, sensor VARCHAR, value DOUBLE);
    REGISTER QUERY q ISTREAM(SELECT r.value - l.value AS value FROM readings [NOW] r, limits [ROWS 1] l);`);
  home.writeFile("limits.csv", createCsv([0, 50_000]));
  const { child, result, completion } = spawnShell(home, "ogawa run a.cql limits=limits.csv readings=- --no-sort");
  child.stdin.write(createCsv(createRange(ROW_COUNT)));
  await expect.poll(() => result.stdout.includes('"_seq":60000,')).toBe(true);
  child.stdin.end();
  expect(parseValues((await completion).stdout)).toEqual([...createRange(50_000), ...createRange(50_000)]);
});

/** More rows than the sort holds in memory, and than a speculative evaluation may output. */
const LARGE_RANGE = createRange(400_000);

test.for([
  ["an ordered file", "ogawa run a.cql a.csv", LARGE_RANGE],
  ["a file whose first row is last", "ogawa run a.cql a.csv", [...LARGE_RANGE.slice(1), 0]],
  ["a shuffled pipe", "cat a.csv | ogawa run a.cql", LARGE_RANGE.map((second) => (second * 7919) % LARGE_RANGE.length)],
] as const)("outputs each row of %s once and in order, whatever the query file sets", async ([, command, seconds]) => {
  const home = createHome(`SET stream.maxDelay = '1s'; SET stream.latePolicy = 'discard'; ${PASSTHROUGH_CQL}`);
  const { exitCode, stdout, stderr } = await runShell(home.writeFile("a.csv", createCsv([...seconds])), command);
  const values = parseValues(stdout);
  expect([exitCode, stderr, values.length]).toEqual([0, "", LARGE_RANGE.length]);
  expect(values.findIndex((value, index) => value !== index)).toBe(-1);
});

test("outputs the open SLIDE windows at the end, unless --until is given, and expires no RANGE window", async () => {
  const home = createHome(`SET querygroup.timeZone = 'Asia/Tokyo'; ${STREAM_CQL}
    REGISTER QUERY absent DSTREAM(SELECT value FROM readings [RANGE 1 MINUTE]);
    REGISTER QUERY hops RSTREAM(SELECT SUM(value) AS value FROM readings [RANGE 2 MINUTE SLIDE 1 MINUTE]);
    REGISTER QUERY days RSTREAM(SELECT SUM(value) AS value FROM hops [RANGE 1 DAY SLIDE 1 DAY]);`);
  home.writeFile("a.csv", "ts,sensor,value\n2026-01-01 10:00:20,a,2\n2026-01-01 10:00:10,a,1\n");
  const runQuery = async (args: string) =>
    parseNdjson((await runShell(home, `ogawa run a.cql a.csv ${args}`)).stdout).map((row) => [
      row._time.slice(0, 16),
      row.value,
    ]);
  expect(await runQuery("-q hops")).toEqual([
    ["2026-01-01T01:01", 3],
    ["2026-01-01T01:02", 3],
  ]);
  expect(await runQuery("-q days")).toEqual([["2026-01-01T15:00", 6]]);
  expect(await runQuery("-q absent")).toEqual([]);
  expect(await runQuery("-q hops --until 2026-01-01T10:01:30")).toEqual([["2026-01-01T01:01", 3]]);
});

test("evaluates timestamps in the future, and joins them with a reference file", async () => {
  const home = createHome(`${STREAM_CQL} REGISTER STREAM limits (sensor VARCHAR, maximum DOUBLE);
    REGISTER QUERY q ISTREAM(SELECT r.value FROM readings [NOW] r, limits [ROWS 1] l WHERE r.value > l.maximum);`)
    .writeFile("a.csv", createCsv([9e9, 4e9, 1, 3]))
    .writeFile("limits.csv", "sensor,maximum\na,2\n");
  const { stdout } = await runShell(home, "ogawa run a.cql readings=a.csv limits=limits.csv");
  expect(parseValues(stdout)).toEqual([3, 4e9, 9e9]);
  const piped = await runShell(home, "cat a.csv | ogawa run a.cql readings=- limits=limits.csv --no-sort");
  expect(parseValues(piped.stdout)).toEqual([3, 4e9, 9e9]);
});

test("evaluates a live pipe before it ends, and exits with 5 if a query could not take a late row", async () => {
  const home = createHome(`SET stream.maxDelay = '0s'; ${STREAM_CQL}
    REGISTER QUERY q ISTREAM(SELECT value FROM readings [RANGE 1 SECOND]);`);
  const { child, result, completion } = spawnShell(home, "ogawa run a.cql");
  const startMs = Date.now() - 20_000;
  const formatRow = (second: number) => `${new Date(startMs + second * 1000).toISOString()},a,${second}\n`;
  child.stdin.write(`ts,sensor,value\n${formatRow(20)}${formatRow(10)}`);
  await expect.poll(() => parseValues(result.stdout)).toEqual([10]);
  child.stdin.end(formatRow(1));
  const { exitCode, stdout, stderr } = await completion;
  expect([exitCode, parseValues(stdout)]).toEqual([5, [10, 20]]);
  expect(stderr).toMatch(/did not evaluate 1 late row.*--sort/);
});

test("sorts a stalled pipe of historical rows, if a query is stateful", async () => {
  const home = createHome(`${STREAM_CQL} REGISTER QUERY q ISTREAM(SELECT value FROM readings [RANGE 1 SECOND]);`);
  const { child, result, completion } = spawnShell(home, "ogawa run a.cql");
  child.stdin.write(createCsv([10, 20]));
  await expect.poll(() => result.stderr, { timeout: 20_000 }).toContain("pass --no-sort");
  child.stdin.end(createCsvRows([1]));
  const { exitCode, stdout } = await completion;
  expect([exitCode, parseValues(stdout)]).toEqual([0, [1, 10, 20]]);
});

test("refuses a time window over a file that has no time column, but not over a live pipe", async () => {
  const home = createHome(`REGISTER STREAM s (value INT); REGISTER QUERY copied SELECT value FROM s;
    REGISTER QUERY periodic RSTREAM[1 SECOND](SELECT value FROM s [ROWS 1]);
    REGISTER QUERY q ISTREAM(SELECT value FROM copied [RANGE 1 HOUR]);`).writeFile("a.csv", "value\n1\n");
  expect(await runShell(home, "ogawa run a.cql a.csv")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/q has a time window over the stream s, which has no time column.*TIMESTAMP/s),
  });
  expect((await runShell(home, "ogawa run a.cql -q periodic < a.csv")).stderr).toContain("an RSTREAM period");
  expect(parseValues((await runShell(home, "ogawa run a.cql a.csv -q copied")).stdout)).toEqual([1]);
  expect(parseValues((await runShell(home, "cat a.csv | ogawa run a.cql --no-sort")).stdout)).toEqual([1]);
});

test("names the temporary directory if it cannot be written", async () => {
  const home = createHome().writeFile("a.csv", createCsv(createRange(ROW_COUNT)));
  expect(await runShell(home, "ulimit -f 100; ogawa run a.cql a.csv")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/Cannot use the temporary directory .*tmp: file too large.*TMPDIR/),
  });
});

test("reports an invalid row in a later batch by its position in the file, or counts it with --skip-invalid", async () => {
  const home = createHome().writeFile("a.csv", `${createCsv(createRange(ROW_COUNT))}${toIsoTime(ROW_COUNT)},a,oops\n`);
  const failed = await runShell(home, "ogawa run a.cql a.csv > /dev/null");
  expect(failed.stderr).toMatch(new RegExp(`a\\.csv:${ROW_COUNT + 2}: row ${ROW_COUNT + 1}\\b.*oops`, "i"));
  expect(failed.exitCode).toBe(1);
  const skipped = await runShell(home, "ogawa run a.cql a.csv --skip-invalid | wc -l");
  expect([skipped.exitCode, Number(skipped.stdout)]).toEqual([0, ROW_COUNT]);
  expect(skipped.stderr).toContain("skipped 1 invalid row");

  home.writeFile("b.ndjson", `${`["${toIsoTime(0)}", "a", 1]\n`.repeat(ROW_COUNT)}[oops\n`);
  expect((await runShell(home, "ogawa run a.cql b.ndjson")).stderr).toMatch(
    new RegExp(`line ${ROW_COUNT + 1}\\b`, "i"),
  );
});

test("detects UTF-16 by its BOM, and suggests --charset and --rows for other charsets and for envelopes", async () => {
  const home = createHome()
    .writeFile("bom.csv", Buffer.from(`\ufeff${createCsv([1])}`, "utf16le"))
    .writeFile("latin.csv", Buffer.from(createCsv([2], "Köln"), "latin1"))
    .writeFile("nested.json", JSON.stringify({ data: { items: [[toIsoTime(3), "a", 3]] } }));
  const runQuery = (args: string) => runShell(home, `ogawa run a.cql ${args}`);
  expect(parseValues((await runQuery("bom.csv")).stdout)).toEqual([1]);
  expect((await runQuery("latin.csv")).stderr).toContain("--charset windows-1252");
  expect((await runQuery("latin.csv --charset windows-1252")).stdout).toContain("Köln");
  expect((await runQuery("nested.json")).stderr).toContain("--rows");
  expect(parseValues((await runQuery("nested.json --rows data.items")).stdout)).toEqual([3]);
});

test("prints a relation's final rows with full precision in each format", async () => {
  const home = createHome(`REGISTER STREAM s (n BIGINT, d DECIMAL, t VARCHAR);
    REGISTER QUERY q SELECT * FROM s [ROWS 1]; REGISTER QUERY other SELECT n FROM s;`);
  home.writeFile("s.csv", "n,d,t\n1,1,a\n9007199254740993,-0.12345678901234567891,=1+1\n");
  const printAs = async (format: string) => (await runShell(home, `ogawa run a.cql s.csv -q q -f ${format}`)).stdout;
  expect(await printAs("ndjson")).toBe('{"n":9007199254740993,"d":-0.12345678901234567891,"t":"=1+1"}\n');
  expect(await printAs("csv")).toMatch(/^n,d,t\r?\n9007199254740993,-0.12345678901234567891,"?'=1\+1"?\r?\n$/);
  expect(await printAs("table")).toContain("9007199254740993  -0.12345678901234567891  =1+1");
});

test("prints the failing source line of a block, and delivers the earlier results to a slow reader", async () => {
  const home = createHome(`${STREAM_CQL} REGISTER FUNCTION my.f RETURNS (value DOUBLE) FROM 'f.ts';
    REGISTER QUERY q $*my.f(readings);`);
  home.writeFile("a.csv", createCsv([1, 2, 3])).writeFile(
    "functions/f.ts",
    `export default class {
      state = null;
      executeStreamFunc([[[, , value]]]) {
        console.log("saw", value);
        if (value === 2) throw new Error("no twos");
        return [[value]];
      }
    }`,
  );
  // The pipe is full from the start, and is read only after the block has been reported.
  const fillPipe = "dd if=/dev/zero oflag=nonblock 2> /dev/null || true";
  const script = `exec 3<&0; { ${fillPipe}; ogawa run a.cql a.csv; } | { cat <&3; tr -d '\\0'; }`;
  const { child, result, completion } = spawnShell(home, script);
  await expect.poll(() => result.stderr).toContain("no twos");
  child.stdin.end();
  const { exitCode, stdout, stderr } = await completion;
  expect([exitCode, parseValues(stdout)]).toEqual([4, [1]]);
  expect(stderr).toContain("q: saw 1");
  expect(stderr).toMatch(/KFSP42401-E.*no twos.*f\.ts:5.*5 \| +if \(value === 2\)/s);
});

test("exits silently on a closed pipe or a signal, and leaves no temporary file", async () => {
  const home = createHome().writeFile("a.csv", createCsv(createRange(ROW_COUNT)));
  expect(await runShell(home, "ogawa run a.cql a.csv | head -1")).toMatchObject({ exitCode: 0, stderr: "" });
  home.writeFile("extra-column.csv", `ts,sensor,value,extra\n${toIsoTime(1)},a,1,x\n`);
  expect((await runShell(home, "ogawa run a.cql extra-column.csv 2>&1 > /dev/null | true")).exitCode).toBe(0);

  const { child, result, completion } = spawnShell(home, "exec ogawa run a.cql");
  child.stdin.write(createCsv([1, 2]));
  await expect.poll(() => parseValues(result.stdout)).toContain(1);
  child.kill("SIGINT");
  expect(await completion).toMatchObject({ exitCode: 130, stderr: "" });
  expect(readdirSync(join(home.home, "tmp"))).toEqual([]);
});

test.for(["", "-f csv", "-f ndjson"])(
  "escapes control characters on a terminal, with the options %j",
  async (format) => {
    const home = createHome().writeFile("a.json", JSON.stringify([[toIsoTime(0), "x\u001b]0;title\u0007\u009b", 1]]));
    const { stdout } = await runShell(home, wrapInTerminal(`ogawa run a.cql a.json ${format}`));
    expect(stdout).toContain("x\\u001b]0;title\\u0007\\u009b");
  },
);

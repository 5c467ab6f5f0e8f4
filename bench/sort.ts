// Measures `ogawa run` on an ordered and a shuffled file: its rate, and the peak memory of all its processes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BIN } from "../test/support/server-process.ts";
import { BIDS } from "./data.ts";
import { formatRate, getResidentMegabytes, measureSeconds, printResult, scaleCount, selectCases } from "./harness.ts";

const CQL = `${BIDS} REGISTER QUERY result RSTREAM(
  SELECT auction, AVG(price) AS mean FROM bids [RANGE 1 MINUTE SLIDE 1 MINUTE] GROUP BY auction);`;
const START_TIME = Date.UTC(2026, 0, 1);
const ROWS_PER_WRITE = 10_000;
const MAX_MEGABYTES = 500;
/** Line `i` has row `i * stride` modulo the row count. A prime stride makes that a permutation. */
const STRIDES = { "ogawa run, ordered": 1, "ogawa run, shuffled": 15_485_863 };

function writeBids(path: string, rowCount: number, stride: number) {
  writeFileSync(path, "ts,auction,bidder,price,channel\n");
  for (let start = 0; start < rowCount; start += ROWS_PER_WRITE) {
    const lines = Array.from({ length: Math.min(ROWS_PER_WRITE, rowCount - start) }, (_, offset) => {
      const row = ((start + offset) * stride) % rowCount;
      return `${START_TIME + row},${row % 1000},${row % 9973},${row % 7919},web\n`;
    });
    appendFileSync(path, lines.join(""));
  }
}

/** Returns the sum of the peak resident memory of the command and of its largest runner. */
async function runQuery(directory: string) {
  const child = spawn(process.execPath, [BIN, "run", "g.cql", "bids.csv"], {
    cwd: directory,
    stdio: ["ignore", "ignore", "inherit"],
  });
  let [commandMegabytes, runnerMegabytes] = [0, 0];
  using _sampler = setInterval(() => {
    try {
      commandMegabytes = Math.max(commandMegabytes, getResidentMegabytes(child.pid, "VmHWM"));
      for (const pid of readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").match(/\d+/g) ?? []) {
        runnerMegabytes = Math.max(runnerMegabytes, getResidentMegabytes(Number(pid), "VmHWM"));
      }
    } catch {
      // A process exited between two reads.
    }
  }, 50);
  await once(child, "exit");
  if (child.exitCode !== 0) throw new Error(`ogawa run exited with ${child.exitCode}`);
  return commandMegabytes + runnerMegabytes;
}

export async function benchmarkSort() {
  const rowCount = scaleCount(1e7);
  using directory = mkdtempDisposableSync(join(tmpdir(), "ogawa-bench-"));
  writeFileSync(join(directory.path, "g.cql"), CQL);
  for (const [name, stride] of selectCases(STRIDES)) {
    writeBids(join(directory.path, "bids.csv"), rowCount, stride);
    let megabytes = 0;
    const seconds = await measureSeconds(async () => (megabytes = await runQuery(directory.path)));
    const measurement = `${formatRate(rowCount, seconds)}, ${Math.round(megabytes)} MB (at most ${MAX_MEGABYTES})`;
    printResult(name, measurement, megabytes <= MAX_MEGABYTES);
  }
}

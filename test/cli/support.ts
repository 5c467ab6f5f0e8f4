import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { BIN, type TestServer, toIsoTime } from "../support/server.ts";

export const STREAM_CQL = "REGISTER STREAM readings (ts TIMESTAMP, sensor VARCHAR, value DOUBLE);";
export const PASSTHROUGH_CQL = `${STREAM_CQL} REGISTER QUERY q SELECT sensor, value FROM readings;`;

/** Creates one CSV row for each of `seconds`, which is both the row's timestamp and its value. */
export const createCsvRows = (seconds: number[], sensor = "a") =>
  seconds.map((second) => `${toIsoTime(second)},${sensor},${second}\n`).join("");
export const createCsv = (seconds: number[], sensor = "a") => `ts,sensor,value\n${createCsvRows(seconds, sensor)}`;
export const createRange = (length: number, start = 0) => Array.from({ length }, (_, index) => start + index);
export const parseNdjson = (text: string) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/**
 * Starts a bash script in the home of `server`, with `ogawa` on PATH and TMPDIR set to the home's `tmp/`.
 * If `server` has not been started, OGAWA_URL is empty, so that no command can connect to another server.
 */
export function spawnShell(server: TestServer, script: string) {
  const [binDirectory, tmpDirectory] = [join(server.home, "bin"), join(server.home, "tmp")];
  if (mkdirSync(binDirectory, { recursive: true })) symlinkSync(BIN, join(binDirectory, "ogawa"));
  mkdirSync(tmpDirectory, { recursive: true });
  const env = {
    ...process.env,
    PATH: `${binDirectory}:${process.env.PATH}`,
    OGAWA_URL: server.url,
    TMPDIR: tmpDirectory,
  };
  const child = spawn("bash", ["-eo", "pipefail", "-c", script], { cwd: server.home, env, detached: true });
  const result = { exitCode: undefined as number | null | undefined, stdout: "", stderr: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => (result.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (result.stderr += text));
  const completion = once(child, "close").then(([exitCode]) => Object.assign(result, { exitCode }));
  onTestFinished(() => {
    try {
      if (result.exitCode === undefined) process.kill(-(child.pid as number), "SIGKILL");
    } catch (error) {
      // The process group can exit before the "close" event is delivered.
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  });
  return { child, result, completion };
}

export function runShell(server: TestServer, script: string) {
  const { child, completion } = spawnShell(server, script);
  child.stdin.end();
  return completion;
}

/** Wraps `command` so that it runs on a pseudo-terminal. Its stdout and stderr both appear on the script's stdout. */
export const wrapInTerminal = (command: string) => `script -qec '${command}' /dev/null`;

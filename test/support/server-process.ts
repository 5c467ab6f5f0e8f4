// Starts the built server on a temporary home directory. Tests and benchmarks share it.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const BIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export interface Reply {
  status: number;
  headers: Headers;
  text: string;
  // biome-ignore lint/suspicious/noExplicitAny: tests assert on arbitrary response fields
  json: any;
}

export class ServerProcess {
  readonly home = mkdtempSync(join(tmpdir(), "ogawa-test-"));
  url = "";
  log = "";
  /** Sent with every request. */
  headers: Record<string, string> = {};
  process: ChildProcess | undefined;

  async close() {
    await this.stop("SIGKILL");
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }

  writeFile(path: string, content: string | Uint8Array) {
    mkdirSync(dirname(join(this.home, path)), { recursive: true });
    writeFileSync(join(this.home, path), content);
    return this;
  }

  /**
   * Resolves when the server listens, and rejects with its log if it exits first. `properties` overwrite the
   * properties file. `wrapper` is a command prefix, such as strace.
   */
  async start(
    properties?: Record<string, unknown>,
    { args = [] as string[], env = {} as Record<string, string>, wrapper = [] as string[] } = {},
  ) {
    const lines = Object.entries(properties ?? {}).map(([key, value]) => `${key}=${value}\n`);
    if (properties) this.writeFile("config/system_config.properties", lines.join(""));
    const [command, ...rest] = [
      ...wrapper,
      process.execPath,
      BIN,
      "serve",
      "--home",
      this.home,
      "--port",
      "0",
      ...args,
    ];
    const child = spawn(command, rest, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    this.process = child;
    const logOffset = this.log.length;
    this.url = await new Promise((resolve, reject) => {
      const onOutput = (text: string) => {
        this.log += text;
        const [url] =
          /https?:\/\/(127\.0\.0\.1|localhost|\[::1\]):\d+/.exec(
            this.log.slice(logOffset).match(/.*[Ll]isten.*\n/)?.[0] ?? "",
          ) ?? [];
        if (url) resolve(url);
      };
      child.stdout.setEncoding("utf8").on("data", onOutput);
      child.stderr.setEncoding("utf8").on("data", onOutput);
      child.on("close", () => reject(new Error(`The server did not start: ${this.log.slice(logOffset)}`)));
    });
    return this;
  }

  /** Returns the exit code. */
  async stop(signal: NodeJS.Signals = "SIGTERM") {
    const child = this.process;
    if (child?.exitCode !== null || child.signalCode !== null) return child?.exitCode;
    child.kill(signal);
    return (await once(child, "exit"))[0] as number | null;
  }

  async restart(signal: NodeJS.Signals = "SIGKILL") {
    await this.stop(signal);
    await this.start();
  }

  /** Linux only. */
  getRunnerPids() {
    const pid = this.process?.pid;
    return readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
  }

  /** Sends a string or bytes with curl's default content type, and any other `body` as JSON. */
  async request(method: string, path: string, body?: unknown, headers: Record<string, string> = {}): Promise<Reply> {
    const isRaw = typeof body === "string" || body instanceof Uint8Array;
    const type = isRaw ? "application/x-www-form-urlencoded" : "application/json";
    const reply = await fetch(this.url + path, {
      method,
      body: isRaw ? body : JSON.stringify(body),
      headers: { ...(body !== undefined && { "content-type": type }), ...this.headers, ...headers },
    });
    const text = await reply.text();
    const isJson = reply.headers.get("content-type")?.startsWith("application/json") && text !== "";
    return { status: reply.status, headers: reply.headers, text, json: isJson ? JSON.parse(text) : undefined };
  }
}

// Starts real NATS servers on loopback. It does not import vitest, so that the benchmarks can use it.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Debian installs nats-server in /usr/sbin. */
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };

export class Broker {
  readonly directory: string;
  readonly url: string;
  log = "";
  process: ChildProcess | undefined;

  constructor(port: number, config: string, parentDirectory = tmpdir()) {
    this.directory = mkdtempSync(join(parentDirectory, "ogawa-nats-"));
    this.url = `nats://127.0.0.1:${port}`;
    const base = `listen: "127.0.0.1:${port}"\njetstream { store_dir: ${JSON.stringify(this.directory)} }\n`;
    writeFileSync(join(this.directory, "nats.conf"), base + config);
  }

  /** Resolves when the broker accepts connections. A cluster may have no leader yet. */
  async start(): Promise<this> {
    const args = ["-c", join(this.directory, "nats.conf")];
    const child = spawn("nats-server", args, { env, stdio: ["ignore", "ignore", "pipe"] });
    this.process = child;
    const logOffset = this.log.length;
    await new Promise<void>((resolve, reject) => {
      child.stderr.setEncoding("utf8").on("data", (text) => {
        this.log += text;
        if (this.log.includes("Server is ready", logOffset)) resolve();
      });
      child
        .on("error", reject)
        .on("close", () => reject(new Error(`NATS did not start: ${this.log.slice(logOffset)}`)));
    });
    return this;
  }

  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const child = this.process;
    if (child?.exitCode !== null || child.signalCode !== null) return;
    child.kill(signal);
    await once(child, "exit");
  }

  /** Stops the broker, and deletes its data. */
  async close(): Promise<void> {
    await this.stop();
    rmSync(this.directory, { recursive: true, force: true });
  }
}

/** Starts a single broker, for `store.replicas=1`. The caller must close it. */
export async function startBroker(config = ""): Promise<Broker> {
  const [broker] = await createBrokers(1, config);
  return broker.start().catch(async (error) => {
    await broker.close();
    throw error;
  });
}

/** Configures brokers, as a cluster if `count` exceeds 1, without starting them. `config` is appended to each file. */
export async function createBrokers(count: number, config = "", parentDirectory?: string): Promise<Broker[]> {
  const ports = await findFreePorts(2 * count);
  const routes = JSON.stringify(ports.slice(count).map((port) => `nats://127.0.0.1:${port}`));
  return ports.slice(0, count).map((port, i) => {
    const cluster = `cluster { name: test, listen: "127.0.0.1:${ports[count + i]}", routes: ${routes} }`;
    return new Broker(port, count > 1 ? `server_name: broker${i}\n${cluster}\n${config}` : config, parentDirectory);
  });
}

/** The ports are below the ephemeral range, so that no connection takes a broker's port while it is stopped. */
async function findFreePorts(count: number): Promise<number[]> {
  const ports = new Set<number>();
  while (ports.size < count) {
    const probe = createServer().listen(10_000 + Math.floor(Math.random() * 20_000), "127.0.0.1");
    await once(probe, "listening").then(
      () => ports.add((probe.address() as AddressInfo).port),
      () => "in use",
    );
    await new Promise((resolve) => probe.close(resolve));
  }
  return [...ports];
}

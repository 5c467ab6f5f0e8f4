import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { type AddressInfo, createConnection, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { type Broker, createBrokers } from "../support/broker.ts";
import { expectReply, type Reply, TestServer } from "../support/server.ts";

const TMPFS = "/dev/shm";
const MIN_TMPFS_FREE_BYTES = 2 ** 31;

/** False if /dev/shm is missing, as on macOS, read-only, or small, as in a Docker container by default. */
function isTmpfsUsable() {
  try {
    accessSync(TMPFS, constants.W_OK);
    const { bavail, bsize } = statfsSync(TMPFS);
    return bavail * bsize >= MIN_TMPFS_FREE_BYTES;
  } catch {
    return false;
  }
}

/**
 * Stores the brokers' data in memory if possible. On disk, a broker's file operations block behind the syncs of tests
 * that run in parallel, which can exceed the 1.5-second timeout of a cluster state request.
 */
export async function startBrokers(count: number, config = "") {
  const brokers = await createBrokers(count, config, isTmpfsUsable() ? TMPFS : tmpdir());
  // Registered before the start, so that a failed start leaves no process and no directory.
  onTestFinished(async () => void (await Promise.all(brokers.map((broker) => broker.close()))));
  return Promise.all(brokers.map((broker) => broker.start()));
}

/** A proxy to a broker that can drop all data without closing connections, as in a network partition. */
export async function createTcpProxy({ url }: Broker) {
  let isPartitioned = false;
  const sockets: Socket[] = [];
  const proxy = createServer((downstream) => {
    const upstream = createConnection(Number(new URL(url).port), "127.0.0.1");
    sockets.push(downstream, upstream);
    for (const [source, destination] of [
      [downstream, upstream],
      [upstream, downstream],
    ]) {
      source.on("data", (bytes) => isPartitioned || destination.write(bytes));
      source.on("error", () => destination.destroy()).on("close", () => destination.destroy());
    }
  });
  const dropConnections = () => sockets.splice(0).map((socket) => socket.destroy());
  onTestFinished(() => {
    proxy.close();
    dropConnections();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return {
    url: `nats://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
    disconnect() {
      isPartitioned = true;
    },
    reconnect() {
      isPartitioned = false;
      dropConnections();
    },
  };
}

/** Creates a self-signed certificate for `subjectAltName`, and returns the paths of its files. */
export function createCertificate(subjectAltName: string) {
  const directory = mkdtempSync(join(tmpdir(), "ogawa-tls-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const command = `req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=${subjectAltName}`;
  execFileSync("openssl", [...command.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  return { cert, key };
}

export function getStoreProperties(brokers: Broker[]) {
  return { "store.url": brokers.map(({ url }) => url).join(), "store.replicas": brokers.length };
}

/** Resolves when every server has read a cluster state that lists all of them. */
export async function startServers(brokers: Broker[], count: number, properties = {}, headers = {}) {
  const servers = Array.from({ length: count }, () => Object.assign(new TestServer(), { headers }));
  await Promise.all(servers.map((server) => server.start({ ...getStoreProperties(brokers), ...properties })));
  for (const server of servers) expectReply(await retryUntilResponse(() => server.request("GET", "/v1/groups")), 200);
  return servers;
}

/** Repeats `request` while it receives 503 or no response, as a client must during a failover or a transfer. */
export async function retryUntilResponse(request: () => Promise<Reply>, timeoutMs = 90_000) {
  for (const deadline = Date.now() + timeoutMs; ; await sleep(100)) {
    const reply = await request().catch((error: Error) => error);
    if (!(reply instanceof Error)) {
      if (reply.status !== 503) return reply;
      expect(reply.headers.get("retry-after")).toBe("1");
    }
    const cause = reply instanceof Error ? reply.message : reply.text;
    if (Date.now() > deadline) throw new Error(`The request did not succeed in ${timeoutMs} ms: ${cause}`);
  }
}

export async function findOwner(group: string, servers: TestServer[], requestTarget = servers[0]) {
  const { server } = expectReply(
    await retryUntilResponse(() => requestTarget.request("GET", `/v1/groups/${group}`)),
    200,
  );
  return servers.find(({ url }) => url === server) as TestServer;
}

/** Outputs the running sum, so a lost or duplicated tuple changes every later row. */
export const RUNNING_SUM = [
  "this.state.sum += v; return [[this.state.sum]];",
  { members: "state = { sum: 0 };" },
] as const;

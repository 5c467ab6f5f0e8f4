// Opens the fixtures of every released format version. test/fixtures/README.md describes how to write new ones.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@nats-io/transport-node";
import { describe, expect, it, onTestFinished } from "vitest";
import { FORMAT_VERSION } from "../../src/store/format-version.ts";
import { startBrokers } from "../cluster/support.ts";
import { restoreDataDirectory, restoreStreams, saveDataDirectory, saveStreams } from "../fixtures/support/archive.ts";
import { REPEATED_ROWS, resumeBasicScenario, writeBasicScenario } from "../fixtures/support/basic-scenario.ts";
import { catalogScenario } from "../fixtures/support/catalog-scenario.ts";
import { FixtureServer, HOUR_MS, WRITE_TIME_MS } from "../fixtures/support/fixture-server.ts";
import {
  failedReplayScenario,
  fieldScenario,
  functionScenario,
  installPackages,
  lifecycleScenario,
} from "../fixtures/support/function-scenario.ts";
import { EXPIRY_TIME_MS, ingestScenario, verifyExpiry } from "../fixtures/support/ingest-scenario.ts";
import { backlogScenario, operatorScenario } from "../fixtures/support/operator-scenario.ts";
import { listStoredKeys } from "../fixtures/support/stored-keys.ts";
import { disorderScenario, gapScenario, silenceScenario } from "../fixtures/support/time-scenario.ts";
import { BIN } from "../support/server.ts";

const FIXTURES = join(import.meta.dirname, "../fixtures");
const CURRENT_FIXTURE = `format-${FORMAT_VERSION}`;
const FIXTURE_NAMES = readdirSync(FIXTURES).filter((name) => name.startsWith("format-"));
const [BASIC, FULL_LMDB, FULL_JETSTREAM] = ["basic", "full-lmdb.json.zst", "full-jetstream.json.zst"];
const SCENARIOS = [
  operatorScenario,
  backlogScenario,
  functionScenario,
  lifecycleScenario,
  failedReplayScenario,
  fieldScenario,
  ingestScenario,
  catalogScenario,
  disorderScenario,
  silenceScenario,
  gapScenario,
];
const LONG_TEST = { timeout: 180_000 };

const readFormatFile = ({ home }: FixtureServer) => Number(readFileSync(join(home, "data/format"), "utf8"));

const getScenarios = (version: number) =>
  SCENARIOS.filter(({ firstVersion = 1, lastVersion = Infinity }) => firstVersion <= version && version <= lastVersion);

async function writeFullScenario(server: FixtureServer) {
  const scenarios = getScenarios(FORMAT_VERSION);
  server.usesFormat1TimeRules = true;
  installPackages(server);
  // A group's definition pins these two server properties.
  Object.assign(server.properties, { "stream.timestampMode": "DataSource", "stream.timestampPosition": "ts" });
  await server.start();
  for (const scenario of scenarios) await scenario.writeBeforeCheckpoint?.(server);
  await server.restart("SIGTERM");
  for (const scenario of scenarios) await scenario.writeAfterCheckpoint?.(server);
  await server.stop("SIGKILL");
  server.usesFormat1TimeRules = false;
  return server;
}

async function verifyFullScenario(server: FixtureServer, version: number) {
  installPackages(server);
  await server.setClock(WRITE_TIME_MS + HOUR_MS).start();
  // In a cluster, the server first waits for the lease of the fixture's writer to expire.
  await expect.poll(async () => (await server.request("GET", "/healthz")).status, { timeout: 60_000 }).toBe(200);
  for (const scenario of getScenarios(version)) await scenario.verify(server);
  await server.setClock(EXPIRY_TIME_MS).restart("SIGTERM");
  await verifyExpiry(server);
}

async function createClusterServer(brokerConfig = "") {
  const [broker] = await startBrokers(1, brokerConfig);
  const connection = await connect({ servers: broker.url });
  onTestFinished(() => connection.close());
  // A server never forwards to its own URL, so the reader of a fixture does not contact the writer's address.
  const properties = { "store.url": broker.url, "store.replicas": 1, "server.advertisedUrl": "http://ogawa.invalid" };
  return { server: new FixtureServer(properties), connection };
}

it("has fixtures of the current format version", LONG_TEST, async () => {
  const paths = [BASIC, FULL_LMDB, FULL_JETSTREAM].map((name) => join(FIXTURES, CURRENT_FIXTURE, name));
  const [basicPath, lmdbPath, jetStreamPath] = paths;
  if (process.env.WRITE_FIXTURE && !existsSync(basicPath)) {
    const server = new FixtureServer();
    await writeBasicScenario(server);
    cpSync(join(server.home, "data"), basicPath, { recursive: true, filter: (path) => !path.endsWith("lock") });
  }
  if (process.env.WRITE_FIXTURE && !existsSync(lmdbPath)) {
    saveDataDirectory(await writeFullScenario(new FixtureServer()), lmdbPath);
  }
  if (process.env.WRITE_FIXTURE && !existsSync(jetStreamPath)) {
    // With this limit, large commits are stored as blobs, and blobs span several messages.
    const { server, connection } = await createClusterServer("max_payload: 65536");
    await writeFullScenario(server);
    await saveStreams(connection, jetStreamPath);
  }
  expect(paths.filter((path) => !existsSync(path))).toEqual([]);
});

it("writes the same keys as the fixture of the current format version, and reads them back", LONG_TEST, async () => {
  const [writer, fixture] = [await writeFullScenario(new FixtureServer()), new FixtureServer()];
  restoreDataDirectory(fixture, join(FIXTURES, CURRENT_FIXTURE, FULL_LMDB));
  expect(await listStoredKeys(writer.home)).toEqual(await listStoredKeys(fixture.home));
  await verifyFullScenario(writer, FORMAT_VERSION);
});

describe.each(FIXTURE_NAMES)("%s", LONG_TEST, (fixtureName) => {
  const version = Number(fixtureName.slice("format-".length));

  it("resumes the basic data directory with the same results as one that this build wrote", async () => {
    const writer = new FixtureServer();
    await writeBasicScenario(writer);
    const expected = await resumeBasicScenario(writer);
    expect(expected).toMatchObject({
      groups: [
        ["broken", "blocked", 3, 2, 0],
        ["Plant", "running", 6, 1, 1],
        ["resting", "stopped", 0, 0, 0],
        ["ties", "running", 60, 0, 0],
      ],
      repeatedRows: REPEATED_ROWS,
      lateTuples: [{ k: "川", _reason: "late" }],
      rowsAfterSkip: [
        [1, 1],
        [3, 5],
      ],
      rows: {
        counted: [1, 2, 3, 4, 5, 6, 7, 11].map((time, i) => [time, i + 1]),
        over: [3, 5, 7, 11].map((v) => [v, "川", v, 2]),
      },
    });
    const server = new FixtureServer();
    cpSync(join(FIXTURES, fixtureName, BASIC), join(server.home, "data"), { recursive: true });
    expect(await resumeBasicScenario(server)).toEqual(expected);
    expect(readFormatFile(server)).toBe(FORMAT_VERSION);
  });

  it("resumes every kind of state from a backup of a data directory", async () => {
    const [source, server] = [new FixtureServer(), new FixtureServer()];
    restoreDataDirectory(source, join(FIXTURES, fixtureName, FULL_LMDB));
    execFileSync(process.execPath, [BIN, "backup", join(server.home, "data"), "--home", source.home]);
    expect(readFormatFile(server)).toBe(version);
    await verifyFullScenario(server, version);
  });

  it("resumes every kind of state from JetStream", async () => {
    const { server, connection } = await createClusterServer();
    await restoreStreams(connection, join(FIXTURES, fixtureName, FULL_JETSTREAM));
    await verifyFullScenario(server, version);
  });
});

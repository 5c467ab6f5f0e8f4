import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { pino } from "pino";
import { describe, expect, it, onTestFinished } from "vitest";
import { ClusterStateStore } from "../../src/cluster/cluster-state-store.ts";
import { clusterStateCodec } from "../../src/persistence/codecs/cluster-state.ts";
import { decodeRecord, encodeRecord } from "../../src/persistence/codecs/codec.ts";
import { commitCodec } from "../../src/persistence/codecs/jetstream-commit.ts";
import { checkFormatVersion, FORMAT_VERSION } from "../../src/store/format-version.ts";
import { JetStreamStore } from "../../src/store/jetstream/jetstream-store.ts";
import { startBrokers } from "../cluster/support.ts";
import { dumpStreams, type JetStreamArchive, readArchive } from "../fixtures/support/archive.ts";

describe("the JetStream fixture of the current format version", () => {
  const path = join(import.meta.dirname, `../fixtures/format-${FORMAT_VERSION}/full-jetstream.json.zst`);
  const archive = readArchive<JetStreamArchive>(path);
  const [bucket] = archive.filter(({ config }) => config.name === "KV_ogawa");

  it("has commits that re-encode to the same bytes", () => {
    const messages = archive.flatMap(({ config, messages }) => (config.name.includes("commits") ? messages : []));
    expect(messages).not.toEqual([]);
    for (const { base64 } of messages) {
      expect(encodeRecord(commitCodec, decodeRecord(commitCodec, Buffer.from(base64, "base64"))).toBase64()).toBe(
        base64,
      );
    }
  });

  it("has a cluster state that re-encodes to the same text", () => {
    const text = Buffer.from(bucket.messages[0].base64, "base64").toString();
    expect(JSON.stringify(clusterStateCodec.encode(clusterStateCodec.decode(JSON.parse(text))))).toBe(text);
  });

  it("has the key-value bucket that a new cluster creates, in which a deleted key resets the state", async () => {
    const [broker] = await startBrokers(1);
    const options = { connection: await connect({ servers: broker.url }), replicas: 1, log: pino({ level: "silent" }) };
    onTestFinished(() => options.connection.close());
    const stateStore = await ClusterStateStore.open(options, await JetStreamStore.create(options));
    await stateStore.update(({ pendingDeletions }) => pendingDeletions.add("g"));
    const { subject } = bucket.messages[0];
    expect(await dumpStreams(options.connection)).toMatchObject([{ config: bucket.config, messages: [{ subject }] }]);

    await (await jetstreamManager(options.connection)).jetstream().publish(subject);
    expect((await stateStore.update(() => {})).pendingDeletions.size).toBe(0);
  });
});

it.each([
  [FORMAT_VERSION + 1, `has format version ${FORMAT_VERSION + 1}`],
  [0, "is damaged"],
  [Number.NaN, "is damaged"],
])("rejects format version %d", (version, message) => {
  expect(() => checkFormatVersion(version, "The data")).toThrow(`The data ${message}`);
});

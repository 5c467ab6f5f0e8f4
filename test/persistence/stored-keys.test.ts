// Pins the names and field keys of format version 1. A failure here means that a change needs a migration.
import { expect, test } from "vitest";
import type { Codec } from "../../src/persistence/codecs/codec.ts";
import { expiryEntryCodec } from "../../src/persistence/codecs/idempotency.ts";
import { KEYS, LOGS, type ValueKey } from "../../src/persistence/codecs/keys.ts";

const position = { turn: 1, time: 2, round: 3 };
const stream = { name: "s", consumed: 4, time: 5 };
const packages = [{ specifier: "ogawa", importer: "functions/f.ts", how: "import" }];
const fields = [{ name: "n", type: { name: "DECIMAL", size: 5, scale: 2 }, nullable: false }];
const location = { query: 1, time: 2, completed: position, repeated: true };

const STORED_VALUES: [name: string, key: { name: string }, stored: unknown][] = [
  [
    "definition",
    KEYS.definition,
    {
      name: "g",
      source: { cql: "", properties: { "stream.maxDelay": "1s" } },
      declared: [{ name: "a.f", file: "f", fields }],
      bundles: [{ file: "f", bundle: { file: "functions/f.ts", code: "code", map: "{}", packages } }],
      timeSource: { "stream.timestampMode": "Server", "stream.timestampPosition": undefined },
    },
  ],
  [
    "control",
    KEYS.control,
    { state: "blocked", failure: { ...location, code: "OUT_OF_MEMORY", message: "m", column: "c", stack: "s" } },
  ],
  ["marks", KEYS.streamStates, [{ name: "s", accepted: 1, late: 2, watermark: 3, latest: 4, closed: 5, future: [6] }]],
  ["journal-head", KEYS.journalHead, 1],
  [
    "progress",
    KEYS.progress,
    { position, finished: 1, streams: [stream], queries: [{ name: "q", stateRows: 2, stateless: true }] },
  ],
  [
    "checkpoint",
    KEYS.checkpoint,
    {
      engine: {
        position,
        lastStream: "s",
        entry: 1,
        due: { streams: ["s"], until: 2 },
        neededEntry: 3,
        streams: [{ ...stream, pieces: [4] }],
        queries: [{ name: "q", pieces: [5], calls: 6, history: [7] }],
      },
      heads: [{ id: 8, seq: 9 }],
    },
  ],
  ["last-piece", KEYS.lastChunk, 1],
  ["catalog", KEYS.outputCatalog, { lastId: 2, logs: [{ key: "query/q", id: 1 }] }],
  ["extent/7", KEYS.outputMetadata(7), { head: 1, expired: 2, swept: 3, bytes: 4 }],
  [
    "receipt/abc",
    KEYS.idempotency("abc"),
    { body: "1/2", reply: { accepted: 1, late: 2, waitingFor: ["s"], invalid: 3, ignored: ["x"] } },
  ],
  ["receipts-head", KEYS.idempotencyExpiryHead, 1],
];

function expectRoundTrip<T>(codec: Codec<T>, stored: unknown) {
  expect(codec.encode(codec.decode(stored))).toStrictEqual(stored);
}

test.each(STORED_VALUES)("the value %s has its version 1 name and fields", (name, key, stored) => {
  expect(key.name).toBe(name);
  expectRoundTrip((key as ValueKey<unknown>).codec, stored);
});

test("an idempotency expiry entry has its version 1 fields", () => {
  expectRoundTrip(expiryEntryCodec, { at: 1, names: ["receipt/abc"] });
});

test("the logs have their version 1 names", () => {
  const names = Object.values(LOGS).map((log) => (typeof log === "string" ? log : log(7)));
  expect(names).toEqual(["journal", "state", "history", "rows/7", "stamps/7", "receipts"]);
});

// The names of all values and logs in a group's store.
import { type ChunkLog, checkpointRecordCodec } from "./checkpoint.ts";
import { arrayCodec, type Codec, identityCodec } from "./codec.ts";
import { controlCodec } from "./control.ts";
import { definitionCodec } from "./definition.ts";
import { idempotencyCodec } from "./idempotency.ts";
import { catalogCodec, logMetadataCodec } from "./output-log.ts";
import { progressCodec } from "./progress.ts";
import { streamStateCodec } from "./stream-state.ts";

export interface ValueKey<T> {
  readonly name: string;
  readonly codec: Codec<T>;
}

export const KEYS = {
  definition: { name: "definition", codec: definitionCodec },
  control: { name: "control", codec: controlCodec },
  streamStates: { name: "marks", codec: arrayCodec(streamStateCodec) },
  journalHead: { name: "journal-head", codec: identityCodec<number>() },
  progress: { name: "progress", codec: progressCodec },
  checkpoint: { name: "checkpoint", codec: checkpointRecordCodec },
  lastChunk: { name: "last-piece", codec: identityCodec<number>() },
  outputCatalog: { name: "catalog", codec: catalogCodec },
  outputMetadata: (logId: number) => ({ name: `extent/${logId}`, codec: logMetadataCodec }),
  idempotency: (keyHash: string) => ({ name: `receipt/${keyHash}`, codec: idempotencyCodec }),
  idempotencyExpiryHead: { name: "receipts-head", codec: identityCodec<number>() },
};

export const LOGS = {
  journal: "journal",
  stateChunks: "state" satisfies ChunkLog,
  historyChunks: "history" satisfies ChunkLog,
  outputRows: (logId: number): string => `rows/${logId}`,
  outputTimeIndex: (logId: number): string => `stamps/${logId}`,
  idempotencyExpiry: "receipts",
};

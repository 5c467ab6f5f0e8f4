import type { SerializedBatch } from "../../columnar/serialization.ts";
import type { Field } from "../../types/value.ts";
import { arrayCodec, identityCodec, structCodec } from "./codec.ts";
import { fieldsCodec } from "./definition.ts";

/** Lists a group's output logs. Ids are never reused. */
export interface CatalogRecord {
  readonly lastId: number;
  readonly logs: readonly CatalogEntry[];
  readonly tombstones?: readonly Tombstone[];
}

interface CatalogEntry {
  readonly key: string;
  readonly id: number;
  /** Present if the log's query or stream is no longer in the plan. */
  readonly retained?: LogSchema;
}

/** The declared name of a log's query or stream, and the columns of its newest rows. */
export interface LogSchema {
  readonly name: string;
  readonly fields: readonly Field[];
}

/** The last `_seq` of a dropped log. */
interface Tombstone {
  readonly key: string;
  readonly lastSeq: number;
}

/** Consecutive rows of a query's output, or of a stream's set-aside tuples. */
export interface OutputRecord {
  readonly batch: SerializedBatch;
  /** For each row, the function call that returned it. Empty unless the query is a function that other queries read. */
  readonly callNumbers: readonly number[];
}

/** The bounds of an output log. A record's position is the `_seq` of its last row. */
export interface LogMetadata {
  head: number;
  /** The last row that has expired. */
  expiredSeq: number;
  /** The last record whose rows have all expired. */
  expiredPosition: number;
  /** The size of the records after `expiredPosition`. */
  retainedBytes: number;
  /** The last row of the dropped log whose numbering this one continues. */
  readonly baseSeq?: number;
}

export function createLogMetadata(baseSeq?: number): LogMetadata {
  const head = baseSeq ?? 0;
  return { head, expiredSeq: head, expiredPosition: head, retainedBytes: 0, baseSeq };
}

/** The write time and size of an output record. These have a separate log, so that retention reads no rows. */
export type TimeIndexEntry = readonly [writtenAtMs: number, byteCount: number];

const schemaCodec = structCodec<LogSchema>({ name: "name", fields: ["fields", fieldsCodec] });

export const catalogCodec = structCodec<CatalogRecord>({
  lastId: "lastId",
  logs: ["logs", arrayCodec(structCodec<CatalogEntry>({ key: "key", id: "id", retained: ["retained", schemaCodec] }))],
  tombstones: ["tombstones", arrayCodec(structCodec<Tombstone>({ key: "key", lastSeq: "seq" }))],
});

export const logMetadataCodec = structCodec<LogMetadata>({
  head: "head",
  expiredSeq: "expired",
  expiredPosition: "swept",
  retainedBytes: "bytes",
  baseSeq: "base",
});

export const outputRecordCodec = structCodec<OutputRecord>({ batch: ["batch", identityCodec()], callNumbers: "calls" });
export const timeIndexEntryCodec = identityCodec<TimeIndexEntry>();

import type { SerializedBatch } from "../../columnar/serialization.ts";
import type { Micros } from "../../types/value.ts";
import { arrayCodec, identityCodec, structCodec } from "./codec.ts";

/** A stream's accepted tuples that a checkpoint found not yet evaluated. A record of the `state` log. */
export interface ReorderBufferState {
  readonly buffered: readonly SavedBatch[];
  readonly spilled: readonly BatchPointer[];
}

/** The remaining tuples of the journal entry at position `entry`, whose size is `entryBytes`. */
export interface SavedBatch {
  readonly entry: number;
  readonly entryBytes: number;
  readonly isSingleInstant: boolean;
  readonly batch: SerializedBatch;
}

/** The position of a batch's journal entry, and the time of its next tuple. */
export interface BatchPointer {
  readonly entry: number;
  readonly time: Micros;
}

const savedBatchCodec = structCodec<SavedBatch>({
  entry: "entry",
  entryBytes: "bytes",
  isSingleInstant: "simultaneous",
  batch: ["batch", identityCodec()],
});

export const reorderBufferStateCodec = structCodec<ReorderBufferState>({
  buffered: ["held", arrayCodec(savedBatchCodec)],
  spilled: ["onDisk", arrayCodec(structCodec<BatchPointer>({ entry: "entry", time: "time" }))],
});

import type { Micros } from "../../types/value.ts";
import { arrayCodec, structCodec } from "./codec.ts";
import { type TimeAdvance, timeAdvanceCodec } from "./journal-entry.ts";
import { INITIAL_POSITION, type InstantPosition, positionCodec, STREAM_KEYS, type StreamProgress } from "./progress.ts";

/** The logs that store a checkpoint's chunks. `history` has calls that await a replay. */
export type ChunkLog = "state" | "history";

/** The engine's state between two instants. Bulk data is in chunks, listed by log position. Names are case-folded. */
export interface Checkpoint {
  readonly position: InstantPosition;
  /** The timeline of the last instant: a stream of its time domain, or the first query of its clock. */
  readonly lastTimeline?: string;
  /** The last journal entry that the scheduler accepted. */
  readonly lastEntry: number;
  /** The time advance of `lastEntry`, if it is not yet fully evaluated. */
  readonly timeAdvance?: TimeAdvance;
  /** Earlier journal entries may be trimmed. */
  readonly firstRequiredEntry: number;
  readonly streams: readonly StreamCheckpoint[];
  readonly queries: readonly QueryCheckpoint[];
}

export interface StreamCheckpoint extends StreamProgress {
  readonly stateChunks: readonly number[];
  readonly arrivalRanges?: readonly ArrivalRange[];
  /** If the evaluation of `lastEntry` on arrival is incomplete: the remaining tuples, and the number of the others. */
  readonly arrivalChunks?: readonly number[];
  readonly arrivalCount?: number;
}

/** The `queries` evaluate the stream's batches in these journal entries on arrival, and not again in time order. */
export interface ArrivalRange {
  readonly firstEntry: number;
  /** Infinity until a batch is evaluated differently. */
  readonly lastEntry: number;
  readonly queries: readonly string[];
}

export interface QueryCheckpoint {
  readonly name: string;
  readonly stateChunks: readonly number[];
  /** The time to which silence has advanced the query, which may be ahead of its time domain. Absent in format 1. */
  readonly leadTime?: Micros;
  /** For a function query: the number of calls so far. */
  readonly callCount: number;
  /** For a function query: the calls that `stateChunks` does not cover. */
  readonly historyChunks: readonly number[];
}

export const EMPTY_CHECKPOINT: Checkpoint = {
  position: INITIAL_POSITION,
  lastEntry: 0,
  firstRequiredEntry: 1,
  streams: [],
  queries: [],
};

const rangeCodec = structCodec<ArrivalRange>({ firstEntry: "first", lastEntry: "last", queries: "queries" });

const streamCodec = structCodec<StreamCheckpoint>({
  ...STREAM_KEYS,
  stateChunks: "pieces",
  arrivalRanges: ["arrivalRanges", arrayCodec(rangeCodec)],
  arrivalChunks: "arrivalPieces",
  arrivalCount: "arrivalCount",
});

const queryCodec = structCodec<QueryCheckpoint>({
  name: "name",
  stateChunks: "pieces",
  leadTime: "leadTime",
  callCount: "calls",
  historyChunks: "history",
});

export const checkpointCodec = structCodec<Checkpoint>({
  position: ["position", positionCodec],
  lastTimeline: "lastStream",
  lastEntry: "entry",
  timeAdvance: ["due", timeAdvanceCodec],
  firstRequiredEntry: "neededEntry",
  streams: ["streams", arrayCodec(streamCodec)],
  queries: ["queries", arrayCodec(queryCodec)],
});

export interface CheckpointRecord {
  readonly checkpoint: Checkpoint;
  /** The last row of each output log when the checkpoint was taken. */
  readonly outputHeads: readonly { readonly logId: number; readonly seq: number }[];
}

export const checkpointRecordCodec = structCodec<CheckpointRecord>({
  checkpoint: ["engine", checkpointCodec],
  outputHeads: ["heads", arrayCodec(structCodec<{ logId: number; seq: number }>({ logId: "id", seq: "seq" }))],
});

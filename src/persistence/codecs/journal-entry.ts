import type { SerializedBatch } from "../../columnar/serialization.ts";
import type { Micros } from "../../types/value.ts";
import { arrayCodec, identityCodec, structCodec } from "./codec.ts";

/** A group's output is a function of its journal entries alone. Names are case-folded. */
export interface JournalEntry {
  readonly tuples?: JournalTuples;
  readonly timeAdvance?: TimeAdvance;
}

export interface JournalTuples {
  readonly stream: string;
  /** Sorted by timestamp. */
  readonly batch: SerializedBatch;
  /** In processing time: the tuples form one instant, instead of one instant each. */
  readonly isSingleInstant: boolean;
  /** The queries that need no order evaluate the tuples at once, without a time advance. */
  readonly isOnArrival?: true;
}

/** Releases for evaluation every instant up to and including `until`, in the time domain of `streams`. */
export interface TimeAdvance {
  readonly streams: readonly string[];
  readonly until: Micros;
  /** The time domain's query clocks that advance further, each identified by its first query. */
  readonly clocks?: readonly ClockAdvance[];
}

export interface ClockAdvance {
  readonly query: string;
  readonly until: Micros;
}

export const timeAdvanceCodec = structCodec<TimeAdvance>({
  streams: "streams",
  until: "until",
  clocks: ["clocks", arrayCodec(structCodec<ClockAdvance>({ query: "query", until: "until" }))],
});

const tuplesCodec = structCodec<JournalTuples>({
  stream: "stream",
  batch: ["batch", identityCodec()],
  isSingleInstant: "simultaneous",
  isOnArrival: "onArrival",
});

export const journalEntryCodec = structCodec<JournalEntry>({
  tuples: ["tuples", tuplesCodec],
  timeAdvance: ["due", timeAdvanceCodec],
});

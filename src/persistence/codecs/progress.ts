import type { Micros } from "../../types/value.ts";
import { arrayCodec, structCodec } from "./codec.ts";

/**
 * Orders the instants of a group. It is not a plain counter, because a later planner may omit more of the instants
 * that have no effect, and stored positions must stay valid.
 */
export interface InstantPosition {
  /** Increases at each instant that has tuples, or whose timeline differs from that of the previous instant. */
  readonly sequence: number;
  readonly time: Micros;
  /** Numbers the follow-up instants, in which NOW windows expire. 0 for any other instant. */
  readonly followUpIndex: number;
}

export const INITIAL_POSITION: InstantPosition = { sequence: 0, time: 0, followUpIndex: 0 };

export function comparePositions(a: InstantPosition, b: InstantPosition): number {
  return a.sequence - b.sequence || a.time - b.time || a.followUpIndex - b.followUpIndex;
}

/** The evaluated prefix of the journal. It is committed in the same transaction as its output. Names are case-folded. */
export interface Progress {
  readonly position: InstantPosition;
  /** The last journal entry whose released instants have all been evaluated. */
  readonly lastCompletedEntry: number;
  readonly streams: readonly StreamProgress[];
  readonly queries: readonly QueryProgress[];
}

export interface QueryProgress {
  readonly name: string;
  readonly stateRows: number;
  /** For a function query: its calls have left nothing to rebuild, so a recovery does not repeat them. */
  readonly isStateless?: boolean;
}

export interface StreamProgress {
  readonly name: string;
  /** The number of tuples that are evaluated or skipped. */
  readonly consumedCount: number;
  /** The number of those that were set aside as late. Absent in format 1. */
  readonly omittedCount?: number;
  /** The time of the last instant in the stream's time domain. */
  readonly time: Micros;
}

export const positionCodec = structCodec<InstantPosition>({ sequence: "turn", time: "time", followUpIndex: "round" });

export const STREAM_KEYS = { name: "name", consumedCount: "consumed", omittedCount: "omitted", time: "time" };

const queryCodec = structCodec<QueryProgress>({ name: "name", stateRows: "stateRows", isStateless: "stateless" });

export const progressCodec = structCodec<Progress>({
  position: ["position", positionCodec],
  lastCompletedEntry: "finished",
  streams: ["streams", arrayCodec(structCodec<StreamProgress>(STREAM_KEYS))],
  queries: ["queries", arrayCodec(queryCodec)],
});

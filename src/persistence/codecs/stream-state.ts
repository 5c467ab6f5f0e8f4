import type { Micros } from "../../types/value.ts";
import { structCodec } from "./codec.ts";

/** The counters and watermark of an input stream. */
export interface StreamState {
  /** Case-folded. */
  readonly name: string;
  acceptedCount: number;
  lateCount: number;
  /** The late tuples that `stream.latePolicy = discard` has set aside. */
  discardedCount: number;
  /** The delay that would have covered every late tuple since `stream.maxDelay` last changed. */
  maxLateness: Micros;
  /** The current delay under `stream.maxDelay = auto`. */
  autoDelay: Micros;
  watermark: Micros;
  /** The highest accepted timestamp. */
  maxTime: Micros;
  /** The highest accepted timestamp that the server's clock has reached. */
  newestTime: Micros;
  /** How far `newestTime` was behind the server's clock when it arrived. */
  newestAge: Micros;
  /** The instants of the stream's time domain up to this time are released for evaluation. */
  releasedUntil: Micros;
  /** The highest time to which silence has advanced a query clock of the stream's time domain. */
  maxClockTime: Micros;
  /** Accepted timestamps that are still ahead of the server's clock, in ascending order. */
  futureTimes: Micros[];
}

/** It also supplies the fields that format 1 lacks. */
export function createStreamState(name: string): StreamState {
  const times = { watermark: -Infinity, maxTime: -Infinity, newestTime: -Infinity, releasedUntil: -Infinity };
  const counts = { acceptedCount: 0, lateCount: 0, discardedCount: 0 };
  const durations = { maxLateness: 0, autoDelay: 0, newestAge: Infinity };
  return { name, ...counts, ...times, ...durations, maxClockTime: -Infinity, futureTimes: [] };
}

export const streamStateCodec = structCodec<StreamState>({
  name: "name",
  acceptedCount: "accepted",
  lateCount: "late",
  discardedCount: "discarded",
  maxLateness: "maxLateness",
  autoDelay: "autoDelay",
  newestTime: "newest",
  newestAge: "newestAge",
  watermark: "watermark",
  maxTime: "latest",
  releasedUntil: "closed",
  maxClockTime: "maxClockTime",
  futureTimes: "future",
});

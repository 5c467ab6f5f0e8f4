import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { TimeAdvance } from "../../persistence/codecs/journal-entry.ts";
import type { StreamState } from "../../persistence/codecs/stream-state.ts";
import type { DomainTimers } from "../../runner/protocol.ts";
import type { Micros } from "../../types/value.ts";
import type { InputStream } from "../input-stream.ts";

export type TrackedStream = Pick<InputStream, "state" | "settings">;

export interface Admission {
  readonly accepted: RecordBatch;
  /** The number of tuples behind the stream's watermark, whether they are accepted or discarded. */
  readonly lateCount: number;
  readonly discarded?: RecordBatch;
  readonly timeAdvance?: TimeAdvance;
}

/** Decides when a time domain's instants are released for evaluation. `now` is the server's clock. */
export abstract class TimeTracker {
  /** The runner's next instant, which is that of a queued tuple, a window expiry or an RSTREAM period. */
  nextInstantTime: Micros = Infinity;
  readonly #streamNames: string[];
  #releasedUntil: Micros;

  constructor(private readonly streams: readonly TrackedStream[]) {
    this.#streamNames = streams.map(({ state }) => state.name);
    this.#releasedUntil = Math.max(...streams.map(({ state }) => state.releasedUntil));
  }

  setTimers({ nextInstantTime }: DomainTimers): void {
    this.nextInstantTime = nextInstantTime;
  }

  /** Assigns the tuples their timestamps, and counts the late ones. */
  abstract admit(stream: StreamState, batch: RecordBatch, now: Micros): Admission;
  abstract heartbeat(stream: StreamState, time: Micros, now: Micros): TimeAdvance | undefined;
  abstract flush(until: Micros, now: Micros): TimeAdvance | undefined;
  /** Releases the instants that depend only on the server's clock. */
  abstract tick(now: Micros): TimeAdvance | undefined;
  abstract getNextTickTime(now: Micros): Micros;
  abstract getLaggingStreams(): StreamState[];
  /** Outputs the SLIDE windows that have tuples, according to the last `setTimers`. All tuples must be evaluated. */
  closeWindows?(): TimeAdvance | undefined;

  protected get releasedUntil(): Micros {
    return this.#releasedUntil;
  }

  protected set releasedUntil(time: Micros) {
    this.#releasedUntil = time;
    for (const { state } of this.streams) state.releasedUntil = time;
  }

  /** A time domain's first instant is that of its first tuple, so nothing is released before a tuple is accepted. */
  protected release(until: Micros): TimeAdvance | undefined {
    if (this.releasedUntil === -Infinity && !this.streams.some(({ state }) => state.acceptedCount > 0))
      return undefined;
    this.releasedUntil = until;
    return { streams: this.#streamNames, until };
  }

  protected assignProcessingTime(stream: StreamState, batch: RecordBatch, now: Micros): Micros {
    const time = Math.max(now, this.releasedUntil, stream.maxTime);
    batch.times.fill(time);
    stream.acceptedCount += batch.rowCount;
    stream.maxTime = time;
    return time;
  }
}

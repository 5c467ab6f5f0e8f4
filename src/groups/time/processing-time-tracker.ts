import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { TimeAdvance } from "../../persistence/codecs/journal-entry.ts";
import type { StreamState } from "../../persistence/codecs/stream-state.ts";
import type { Micros } from "../../types/value.ts";
import { type Admission, TimeTracker, type TrackedStream } from "./time-tracker.ts";

/** Time cannot go back with the server's clock. It advances at this rate until that clock has caught up. */
const SLEW_RATE = 0.9;

/** Tracks a time domain that has only processing-time streams. Every tuple is released on arrival. */
export class ProcessingTimeTracker extends TimeTracker {
  /** The time domain's time when the server's time was `#lastNow`. */
  #time: Micros;
  #lastNow: Micros;

  constructor(streams: readonly TrackedStream[], now: Micros) {
    super(streams);
    this.#time = this.releasedUntil;
    this.#lastNow = now;
  }

  #getTime(now: Micros): Micros {
    this.#time = Math.max(now, this.#time + SLEW_RATE * Math.max(0, now - this.#lastNow));
    this.#lastNow = now;
    return Math.max(Math.floor(this.#time / 1000) * 1000, this.releasedUntil);
  }

  admit(stream: StreamState, batch: RecordBatch, now: Micros): Admission {
    const time = this.assignProcessingTime(stream, batch, this.#getTime(now));
    return { accepted: batch, lateCount: 0, timeAdvance: this.release(time) };
  }

  heartbeat(): undefined {}

  flush(_until: Micros, now: Micros): TimeAdvance | undefined {
    return this.release(this.#getTime(now));
  }

  tick(now: Micros): TimeAdvance | undefined {
    const time = this.#getTime(now);
    return this.#getNextInstantTime() <= time ? this.release(time) : undefined;
  }

  #getNextInstantTime(): Micros {
    return this.nextInstantTime > this.releasedUntil ? this.nextInstantTime : Infinity;
  }

  getNextTickTime(): Micros {
    const time = this.#getNextInstantTime();
    return this.#time > this.#lastNow ? Math.min(time, this.#lastNow + (time - this.#time) / SLEW_RATE) : time;
  }

  getLaggingStreams(): StreamState[] {
    return [];
  }
}

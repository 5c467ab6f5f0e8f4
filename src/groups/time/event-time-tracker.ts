import type { RecordBatch } from "../../columnar/record-batch.ts";
import { sortByTime } from "../../columnar/sort-by-time.ts";
import { getPreviousTime } from "../../engine/time-arithmetic.ts";
import type { ClockAdvance, TimeAdvance } from "../../persistence/codecs/journal-entry.ts";
import type { StreamState } from "../../persistence/codecs/stream-state.ts";
import type { QueryClockPlan } from "../../planner/query-clocks.ts";
import type { DomainTimers } from "../../runner/protocol.ts";
import type { Micros } from "../../types/value.ts";
import { SilenceTracker } from "./silence-tracker.ts";
import { type Admission, TimeTracker, type TrackedStream } from "./time-tracker.ts";
import { WatermarkGenerator } from "./watermark-generator.ts";

/** While all streams are idle, the watermarks advance at least this often. */
const IDLE_TICK_INTERVAL: Micros = 1_000_000;
/** A flush follows a sender's clock only if that is at most this far ahead of the server's. */
export const MAX_FLUSH_LEAD: Micros = 5_000_000;

/** Tracks a time domain that its event-time streams drive. Its processing-time streams are reference data. */
export class EventTimeTracker extends TimeTracker {
  readonly #generators: WatermarkGenerator[];
  readonly #silence: SilenceTracker;
  /** The minimum over the streams. */
  #watermark: Micros = -Infinity;
  /** When the instant at exactly `#watermark` is released. */
  #lingerDeadline: Micros = Infinity;
  /** While all streams are idle: how far the watermark is behind the server's clock. */
  #idleLag: Micros | undefined;

  constructor(
    streams: readonly TrackedStream[],
    clocks: readonly QueryClockPlan[],
    private readonly linger: Micros,
    now: Micros,
  ) {
    super(streams);
    this.#generators = streams
      .filter(({ settings }) => settings.timeColumn !== undefined)
      .map(({ state, settings }) => new WatermarkGenerator(state, settings, now));
    // A stream that a replacement adds to this time domain must not move its time backward.
    for (const generator of this.#generators) generator.advanceTo(this.releasedUntil);
    this.#silence = new SilenceTracker(this.#generators, clocks, now);
  }

  override setTimers(timers: DomainTimers): void {
    super.setTimers(timers);
    this.#silence.deadlines = timers.deadlines;
  }

  admit(stream: StreamState, batch: RecordBatch, now: Micros): Admission {
    const generator = this.#generators.find(({ state }) => state === stream);
    if (!generator) {
      this.assignProcessingTime(stream, batch, now);
      return { accepted: batch, lateCount: 0 };
    }
    this.#applyServerTime(now);
    generator.lastInputTime = now;
    const { timestampGranularity: unit } = generator.settings;
    if (unit > 1) for (let row = 0; row < batch.rowCount; row++) batch.times[row] = truncate(batch.times[row], unit);
    const sorted = sortByTime(batch);
    const lateCount = sorted.countRowsWhile((time) => time < stream.watermark);
    const discardedCount = generator.settings.latePolicy === "discard" ? lateCount : 0;
    const accepted = sorted.slice(discardedCount, sorted.rowCount);
    const discarded = discardedCount > 0 ? sorted.slice(0, discardedCount) : undefined;
    stream.acceptedCount += accepted.rowCount;
    stream.lateCount += lateCount;
    stream.discardedCount += discardedCount;
    generator.observeDisorder(sorted, now);
    if (accepted.rowCount > 0) generator.observeBatch(accepted, now);
    if (lateCount < sorted.rowCount && sorted.times[lateCount] === this.#watermark) {
      this.#lingerDeadline = now + this.linger;
      // Tuples whose time was already released form another instant.
      this.releasedUntil = Math.min(this.releasedUntil, getPreviousTime(this.#watermark));
    }
    // A late tuple is evaluated at once, which takes a time advance even if no watermark has moved.
    const hasReleasedTuples = accepted.rowCount > 0 && accepted.times[0] <= this.releasedUntil;
    const timeAdvance =
      this.#advanceWatermark(now) ?? (hasReleasedTuples ? this.release(this.releasedUntil) : undefined);
    return { accepted, lateCount, discarded, timeAdvance };
  }

  heartbeat(stream: StreamState, time: Micros, now: Micros): TimeAdvance | undefined {
    const generator = this.#generators.find(({ state }) => state === stream);
    if (!generator) return undefined;
    generator.lastInputTime = now;
    generator.advanceTo(truncate(time, generator.settings.timestampGranularity));
    return this.#advanceWatermark(now);
  }

  flush(until: Micros, now: Micros): TimeAdvance | undefined {
    const getFlushTime = ({ state }: WatermarkGenerator): Micros => {
      const dueTime = state.futureTimes.findLast((time) => time <= now + MAX_FLUSH_LEAD) ?? state.newestTime;
      // A future tuple that a heartbeat has reached is flushed too.
      return Math.max(dueTime, Math.min(state.watermark, state.maxTime));
    };
    const time = Math.max(until, ...this.#generators.map(getFlushTime));
    for (const generator of this.#generators) generator.advanceTo(time);
    const timeAdvance = this.#advanceWatermark(now);
    return time > this.releasedUntil ? this.release(time) : timeAdvance;
  }

  tick(now: Micros): TimeAdvance | undefined {
    let timeAdvance = this.#advanceWatermark(now);
    if (now >= this.#getLingerDeadline(now)) timeAdvance = this.release(this.#watermark);
    return this.#addClocks(this.#silence.advanceClocks(this.releasedUntil, now)) ?? timeAdvance;
  }

  override closeWindows(): TimeAdvance | undefined {
    return this.#addClocks(this.#silence.closeWindows());
  }

  #addClocks(clocks: readonly ClockAdvance[]): TimeAdvance | undefined {
    const timeAdvance = clocks.length > 0 && this.release(this.releasedUntil);
    return timeAdvance ? { ...timeAdvance, clocks } : undefined;
  }

  /** Returns Infinity if the instant at the watermark is released, or if the time domain has not started. */
  #getLingerDeadline(now: Micros): Micros {
    if (this.#watermark <= this.releasedUntil || this.releasedUntil === -Infinity) return Infinity;
    return this.linger < Infinity ? this.#lingerDeadline : this.#silence.getReleaseTime(now);
  }

  /** Recomputes the time domain's watermark, and releases the instants before it. */
  #advanceWatermark(now: Micros): TimeAdvance | undefined {
    this.#applyServerTime(now);
    const watermark = getMinWatermark(this.#generators);
    if (watermark > this.#watermark) [this.#watermark, this.#lingerDeadline] = [watermark, now + this.linger];
    const until = getPreviousTime(watermark);
    return until > this.releasedUntil ? this.release(until) : undefined;
  }

  /** Advances the watermarks that depend on the server's clock: those of queued tuples, and of silent or idle streams. */
  #applyServerTime(now: Micros): void {
    for (const generator of this.#generators) generator.applyServerTime(now);
    this.#silence.followLiveStreams(now);
    const active = this.#generators.filter(({ idleDeadline }) => now < idleDeadline);
    if (active.length > 0) this.#idleLag = undefined;
    else {
      const allIdleSince = Math.max(...this.#generators.map(({ idleDeadline }) => idleDeadline));
      const maxWatermark = Math.max(...this.#generators.map(({ state }) => state.watermark));
      // A flush or a future timestamp can advance a watermark while all are idle, and time continues from there.
      this.#idleLag = Math.min(this.#idleLag ?? allIdleSince - maxWatermark, now - maxWatermark);
    }
    if (active.length === this.#generators.length) return;
    const idleWatermark = this.#idleLag === undefined ? getMinWatermark(active) : now - Math.max(0, this.#idleLag);
    for (const generator of this.#generators) if (now >= generator.idleDeadline) generator.advanceTo(idleWatermark);
  }

  getNextTickTime(now: Micros): Micros {
    let tickTime = Math.min(this.#getLingerDeadline(now), this.#silence.getNextTickTime(this.releasedUntil, now));
    for (const generator of this.#generators) {
      const { idleDeadline } = generator;
      tickTime = Math.min(tickTime, generator.getNextTickTime(), now < idleDeadline ? idleDeadline : Infinity);
    }
    if (this.#idleLag === undefined || this.#idleLag === Infinity) return tickTime;
    const nextInstantTime = this.nextInstantTime > this.releasedUntil ? this.nextInstantTime : Infinity;
    return Math.min(tickTime, now + IDLE_TICK_INTERVAL, nextInstantTime + Math.max(0, this.#idleLag) + 1);
  }

  getLaggingStreams(): StreamState[] {
    const states = this.#generators.map(({ state }) => state);
    const isDelaying = (slow: StreamState, other: StreamState): boolean =>
      other !== slow &&
      other.maxTime > Math.max(slow.watermark, this.releasedUntil) &&
      other.watermark >= slow.watermark;
    return states.filter((slow) => states.some((other) => isDelaying(slow, other)));
  }
}

function getMinWatermark(generators: readonly WatermarkGenerator[]): Micros {
  return generators.reduce((time, { state }) => Math.min(time, state.watermark), Infinity);
}

function truncate(time: Micros, unit: Micros): Micros {
  return Math.floor(time / unit) * unit;
}

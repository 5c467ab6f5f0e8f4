import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { StreamSettings } from "../../config/index.ts";
import type { StreamState } from "../../persistence/codecs/stream-state.ts";
import type { Micros } from "../../types/value.ts";
import { AdaptiveDelay } from "./adaptive-delay.ts";

/** A future timestamp is tracked to this fraction of its lead, and a queued one to this fraction of the delay. */
const PRECISION = 1 / 64;

/** Maintains the watermark of one event-time stream. `now` is the server's time. */
export class WatermarkGenerator {
  /** The server's time at the last tuple or heartbeat. */
  lastInputTime: Micros;
  /** The server's time when the stream last advanced with tuples that were older than `maxAutoDelay`. */
  lastHistoricalInputTime: Micros = -Infinity;
  readonly maxAutoDelay: Micros;
  readonly #adaptiveDelay: AdaptiveDelay | undefined;
  /** The highest time of this stream, or of the streams that it has followed while it was silent. */
  #highestTime: Micros = -Infinity;
  /** Recent values of `#highestTime`. Each becomes the watermark when it has waited for the delay. */
  readonly #queuedTimes: { readonly since: Micros; time: Micros }[] = [];

  constructor(
    readonly state: StreamState,
    readonly settings: StreamSettings,
    now: Micros,
  ) {
    this.lastInputTime = now;
    this.maxAutoDelay = settings.maxAutoDelay * 1000;
    if (settings.maxDelay === "auto") this.#adaptiveDelay = new AdaptiveDelay(state, this.maxAutoDelay, now);
    // Format 1 has no `newestTime`.
    if (state.newestTime === -Infinity) {
      state.newestTime = state.futureTimes.length === 0 ? state.maxTime : Math.min(state.watermark + this.delay, now);
    }
    this.observeTime(state.newestTime, now);
  }

  get delay(): Micros {
    return getDelay(this);
  }

  /** Whether the newest tuple was recent when it arrived, unlike those of a bulk load. */
  get isLive(): boolean {
    return this.state.newestAge <= this.maxAutoDelay;
  }

  /** When a fixed `idleTimeout` expires. */
  get idleDeadline(): Micros {
    const { idleTimeout } = this.settings;
    return idleTimeout === "auto" ? Infinity : this.lastInputTime + idleTimeout * 1000;
  }

  /** Whether a tuple is released when it has been queued for the delay on the server's clock. */
  get #hasQueueTimeout(): boolean {
    return this.settings.maxDelay === "auto" || this.settings.idleTimeout === "auto";
  }

  advanceTo(time: Micros): void {
    this.state.watermark = Math.max(this.state.watermark, time);
  }

  /** Records how late the tuples of a sorted `batch` are, and adapts the delay to those that are out of order. */
  observeDisorder(batch: RecordBatch, now: Micros): void {
    const { state } = this;
    const highestTime = this.#highestTime;
    const passedTime = Math.max(state.watermark, state.maxClockTime);
    if (batch.times[0] < passedTime) {
      // A longer delay would also have had to outlast the silence since the newest tuple.
      const senderTime = this.isLive && this.#hasQueueTimeout ? now - state.newestAge : -Infinity;
      state.maxLateness = Math.max(state.maxLateness, Math.max(highestTime, passedTime, senderTime) - batch.times[0]);
    }
    if (!this.#adaptiveDelay || batch.times[0] >= highestTime) return;
    const row = batch.countRowsWhile((time) => highestTime - time > this.maxAutoDelay);
    if (row < batch.rowCount && batch.times[row] < highestTime) {
      this.#adaptiveDelay.cover(batch.times[row], highestTime, now);
    }
  }

  /** `batch` must be sorted. Timestamps after `now` are deferred to `applyServerTime`. */
  observeBatch(batch: RecordBatch, now: Micros): void {
    const { state } = this;
    state.maxTime = Math.max(state.maxTime, batch.times[batch.rowCount - 1]);
    const firstNewRow = batch.countRowsWhile((time) => time < Math.max(state.watermark, this.#highestTime));
    if (firstNewRow < batch.rowCount && now - batch.times[firstNewRow] > this.maxAutoDelay)
      this.lastHistoricalInputTime = now;
    const pastCount = batch.countRowsWhile((time) => time <= now);
    if (pastCount > 0) this.#observeTuple(batch.times[pastCount - 1], now - batch.times[pastCount - 1], now);
    if (pastCount === batch.rowCount) return;
    const addedTimes = downsample([...batch.times.subarray(pastCount, batch.rowCount)], now);
    const mergedTimes = state.futureTimes.concat(addedTimes).sort((a, b) => a - b);
    state.futureTimes = downsample(mergedTimes, now);
  }

  #observeTuple(time: Micros, age: Micros, now: Micros): void {
    if (time < this.state.newestTime) return;
    this.state.newestTime = time;
    this.state.newestAge = age;
    this.observeTime(time, now);
  }

  /** Makes the watermark reach `time` after the delay, in event time or on the server's clock. */
  observeTime(time: Micros, now: Micros): void {
    if (time <= this.#highestTime) return;
    const { delay } = this;
    this.#highestTime = time;
    this.#adaptiveDelay?.recordHighestTime(time, now);
    this.advanceTo(time - delay);
    if (delay === 0 || !this.#hasQueueTimeout) return;
    const last = this.#queuedTimes.at(-1);
    if (last && now - last.since < delay * PRECISION) last.time = time;
    else this.#queuedTimes.push({ since: now, time });
  }

  applyServerTime(now: Micros): void {
    const { futureTimes } = this.state;
    // Their age is 0 even if they became due while the group was stopped.
    while (futureTimes[0] <= now) this.#observeTuple(futureTimes.shift() as Micros, 0, now);
    this.#adaptiveDelay?.shrinkIfDue(now);
    const { delay } = this;
    if (this.#queuedTimes.length === 0) return;
    this.advanceTo(this.#highestTime - delay);
    while (this.#queuedTimes[0]?.since + delay <= now) this.advanceTo(this.#queuedTimes.shift()?.time as Micros);
  }

  /** Returns when `applyServerTime` next has an effect, or Infinity. */
  getNextTickTime(): Micros {
    const releaseTime = (this.#queuedTimes[0]?.since ?? Infinity) + this.delay;
    return Math.min(
      releaseTime,
      this.state.futureTimes[0] ?? Infinity,
      this.#adaptiveDelay?.getShrinkTime() ?? Infinity,
    );
  }
}

/** Returns the current lag of an event-time stream's watermark behind its highest time. */
export function getDelay({ state, settings }: Pick<WatermarkGenerator, "state" | "settings">): Micros {
  return settings.maxDelay === "auto" ? state.autoDelay : settings.maxDelay * 1000;
}

/** Retains the last timestamp of each bucket. A dropped one takes effect slightly later, with its successor. */
function downsample(times: readonly Micros[], now: Micros): Micros[] {
  return times.filter((time, i) => {
    const bucketWidth = 2 ** (32 - Math.clz32(Math.min(2 ** 30, (time - now) * PRECISION)));
    return Math.floor(time / bucketWidth) !== Math.floor(times[i + 1] / bucketWidth);
  });
}

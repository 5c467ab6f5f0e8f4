import type { ClockDeadlines } from "../../engine/scheduler/query-clock.ts";
import type { ClockAdvance } from "../../persistence/codecs/journal-entry.ts";
import type { QueryClockPlan } from "../../planner/query-clocks.ts";
import type { Micros } from "../../types/value.ts";
import type { WatermarkGenerator } from "./watermark-generator.ts";

/** A stream with no input for this long follows the live streams of its time domain. */
const SILENCE_TIMEOUT: Micros = 1_500_000;
/** A deadline fires this long after the delay, since an ordered sender's next tuple can be slow to arrive. */
const DEADLINE_MARGIN: Micros = 1_000_000;
/** Each advance is a synced write, and a window can have a deadline in every microsecond. */
const MIN_ADVANCE_INTERVAL: Micros = 100_000;

/**
 * Implements `stream.idleTimeout = auto` for one time domain. While its newest tuple is live, that sender's clock is
 * extrapolated with the server's, and the query clocks advance along it to their deadlines. `now` is the server's time.
 */
export class SilenceTracker {
  /** For each clock, as the runner last reported them. */
  deadlines: readonly ClockDeadlines[] = [];
  readonly #clockTimes: Micros[];
  #lastAdvanceTime: Micros = -Infinity;

  constructor(
    private readonly generators: readonly WatermarkGenerator[],
    private readonly clocks: readonly QueryClockPlan[],
    /** Senders could not reach the group before this server time. */
    private readonly startTime: Micros,
  ) {
    this.#clockTimes = clocks.map(() => -Infinity);
  }

  /** Advances the watermarks of silent streams, so that they delay no live one. */
  followLiveStreams(now: Micros): void {
    if (this.generators.length === 1) return;
    let liveTime = -Infinity;
    for (const { isLive, state } of this.generators) if (isLive) liveTime = Math.max(liveTime, state.newestTime);
    for (const generator of this.generators) {
      if (now >= this.#getSilenceTime(generator)) generator.observeTime(liveTime, now);
    }
  }

  #getSilenceTime(generator: WatermarkGenerator): Micros {
    if (generator.settings.idleTimeout !== "auto") return Infinity;
    let time = generator.lastInputTime + SILENCE_TIMEOUT;
    if (generator.isLive) return time;
    // Another stream's history may have been loaded up to the present, and the file for this stream may follow.
    for (const other of this.generators) {
      if (other === generator || other.lastHistoricalInputTime === -Infinity) continue;
      // That file may still be loading, unless the other stream has had input since its last part.
      const isLoading = generator.lastHistoricalInputTime >= other.lastInputTime;
      time = Math.max(time, (isLoading ? generator : other).lastHistoricalInputTime + generator.maxAutoDelay);
    }
    return time;
  }

  /** Returns the stream with the newest tuple, if it is live and every watermark has reached that tuple. */
  #findSilentSender(now: Micros): WatermarkGenerator | undefined {
    const newest = this.generators.reduce((a, b) => (b.state.newestTime > a.state.newestTime ? b : a));
    const isDrained = this.generators.every(({ state }) => state.watermark >= newest.state.newestTime);
    // A fixed timeout advances time by itself only when all streams are idle, which one with `auto` never is.
    const isSilent =
      newest.settings.idleTimeout === "auto" ||
      (now >= newest.idleDeadline && this.generators.some(({ settings }) => settings.idleTimeout === "auto"));
    return isDrained && newest.isLive && isSilent ? newest : undefined;
  }

  /** Returns the server time at which the newest tuple must be released even if `batchLinger` is off, or Infinity. */
  getReleaseTime(now: Micros): Micros {
    const sender = this.#findSilentSender(now);
    return sender ? this.#getSilenceStart(sender) + this.#getMargin() : Infinity;
  }

  #getSilenceStart({ state }: WatermarkGenerator): Micros {
    return Math.max(state.newestTime + state.newestAge, this.startTime);
  }

  #getMargin(): Micros {
    return this.generators.reduce((delay, generator) => Math.max(delay, generator.delay), 0) + DEADLINE_MARGIN;
  }

  /** Returns the clocks that have a deadline at `now`. The time domain has released the instants up to `releasedUntil`. */
  advanceClocks(releasedUntil: Micros, now: Micros): ClockAdvance[] {
    const sender = this.#findSilentSender(now);
    if (!sender || releasedUntil < sender.state.newestTime || now < this.#lastAdvanceTime + MIN_ADVANCE_INTERVAL)
      return [];
    const silence = now - this.#getSilenceStart(sender);
    const isOutage = silence >= sender.maxAutoDelay;
    // The group's own downtime counts only after the senders have had time to catch up.
    const senderTime = isOutage ? now - sender.state.newestAge : sender.state.newestTime + silence;
    const until = senderTime - this.#getMargin();
    const advances = this.#advance((clock) => (isOutage || clock.reportsAbsence ? until : -Infinity));
    if (advances.length > 0) this.#lastAdvanceTime = now;
    return advances;
  }

  /** Returns the advances that output every SLIDE window that has a tuple. */
  closeWindows(): ClockAdvance[] {
    return this.#advance((clock) => (clock.hasSlide ? Infinity : -Infinity));
  }

  #advance(getLimit: (clock: QueryClockPlan) => Micros): ClockAdvance[] {
    return this.deadlines.flatMap(({ last }, i) => {
      const until = Math.min(last, getLimit(this.clocks[i]));
      if (this.#getNextDeadline(i) > until) return [];
      this.#clockTimes[i] = until;
      for (const { state } of this.generators) state.maxClockTime = Math.max(state.maxClockTime, until);
      return { query: this.clocks[i].name, until };
    });
  }

  /** Ignores a report from before the runner evaluated the clock's last advance. */
  #getNextDeadline(clockIndex: number): Micros {
    const { next, last } = this.deadlines[clockIndex];
    return next <= last && next > this.#clockTimes[clockIndex] ? next : Infinity;
  }

  /** Returns when `followLiveStreams` or `advanceClocks` next has an effect, or Infinity. */
  getNextTickTime(releasedUntil: Micros, now: Micros): Micros {
    let tickTime = Infinity;
    for (const generator of this.generators.length > 1 ? this.generators : []) {
      const silenceTime = this.#getSilenceTime(generator);
      if (silenceTime > now) tickTime = Math.min(tickTime, silenceTime);
    }
    const sender = this.deadlines.length > 0 && this.#findSilentSender(now);
    if (!sender || releasedUntil < sender.state.newestTime) return tickTime;
    const { newestTime, newestAge } = sender.state;
    const [silenceStart, margin] = [this.#getSilenceStart(sender), this.#getMargin()];
    for (const [i, { reportsAbsence }] of this.clocks.entries()) {
      const senderTime = this.#getNextDeadline(i) + margin;
      const outageTime = Math.max(silenceStart + sender.maxAutoDelay, senderTime + newestAge);
      const dueTime = reportsAbsence ? Math.min(outageTime, silenceStart + senderTime - newestTime) : outageTime;
      tickTime = Math.min(tickTime, Math.max(dueTime, this.#lastAdvanceTime + MIN_ADVANCE_INTERVAL));
    }
    return tickTime;
  }
}

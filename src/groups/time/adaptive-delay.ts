import type { StreamState } from "../../persistence/codecs/stream-state.ts";
import type { Micros } from "../../types/value.ts";

/** The delay exceeds the observed lateness by this factor and this margin, since the next tuple may be later still. */
const DELAY_FACTOR = 1.25;
const DELAY_MARGIN: Micros = 100_000;
/** The delay shrinks to what the last interval required. A longer delay has a longer interval, for batching senders. */
const MIN_INTERVAL: Micros = 180_000_000;
const INTERVAL_PER_DELAY = 1.5;
/** Arrival times are recorded to this fraction of the largest delay. */
const HISTORY_PRECISION = 1 / 2048;

/** Maintains `state.autoDelay` for `stream.maxDelay = auto`. `now` is the server's time. */
export class AdaptiveDelay {
  /** The largest delay that the current interval has required. */
  #requiredDelay: Micros = 0;
  #intervalStart: Micros;
  /** The stream's highest times, and when they arrived. Only the first can have arrived more than `maxDelay` ago. */
  readonly #history: { readonly since: Micros; time: Micros }[] = [];

  constructor(
    private readonly state: StreamState,
    private readonly maxDelay: Micros,
    now: Micros,
  ) {
    state.autoDelay = Math.min(state.autoDelay, maxDelay);
    this.#intervalStart = now;
  }

  recordHighestTime(time: Micros, now: Micros): void {
    const history = this.#history;
    const last = history.at(-1);
    if (last && now - last.since <= this.maxDelay * HISTORY_PRECISION) last.time = time;
    else history.push({ since: now, time });
    while (now - history[1]?.since > this.maxDelay) history.shift();
  }

  /**
   * Covers a tuple whose `time` is at most `maxDelay` before its stream's `highestTime`. Queued tuples are also released
   * by the server's clock, so with sparse senders the delay must last from the first newer tuple's arrival to this one's.
   */
  cover(time: Micros, highestTime: Micros, now: Micros): void {
    const firstNewer = this.#history[this.#history.findLastIndex((entry) => entry.time <= time) + 1];
    const arrivalLag = now - firstNewer.since;
    const lateness = Math.max(highestTime - time, arrivalLag <= this.maxDelay ? arrivalLag : 0);
    const delay = Math.min(this.maxDelay, Math.ceil((lateness * DELAY_FACTOR + DELAY_MARGIN) / 1000) * 1000);
    this.#requiredDelay = Math.max(this.#requiredDelay, delay);
    if (delay < this.state.autoDelay) return;
    this.state.autoDelay = delay;
    this.#beginInterval(now);
  }

  getShrinkTime(): Micros {
    const { autoDelay } = this.state;
    return autoDelay > 0 ? this.#intervalStart + Math.max(MIN_INTERVAL, INTERVAL_PER_DELAY * autoDelay) : Infinity;
  }

  shrinkIfDue(now: Micros): void {
    if (now < this.getShrinkTime()) return;
    this.state.autoDelay = this.#requiredDelay;
    this.#beginInterval(now);
  }

  #beginInterval(now: Micros): void {
    this.#requiredDelay = 0;
    this.#intervalStart = now;
  }
}

import { setImmediate } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { getServerTimeMs } from "../../src/common/clock.ts";
import { DeadlineTimer } from "../../src/common/concurrency.ts";

interface TimerInternals {
  getTimeMs(): number;
  onDeadline(): void;
}

/**
 * Replaces the wall clock and the monotonic clock for one test. They move only in `advance` and `step`, which also fire
 * the DeadlineTimers. Other timers stay real, so that a real store and runners can work in between.
 */
export class ManualClock {
  /** The true time, which a step of the wall clock does not change. */
  nowMs: number;
  #stepMs = 0;
  readonly #deadlines = new Map<TimerInternals, number>();

  /** `settle` resolves when the work that a timer started is done. */
  constructor(
    startMs: number,
    private readonly settle: () => Promise<unknown>,
  ) {
    this.nowMs = startMs;
    const deadlines = this.#deadlines;
    const { schedule, cancel } = DeadlineTimer.prototype;
    const [realNow, realPerformance] = [Date.now, performance];
    Date.now = () => this.nowMs + this.#stepMs;
    // With another object, the server's clock starts anew instead of seeing a step.
    globalThis.performance = { now: () => this.nowMs - startMs } as typeof performance;
    Object.assign(DeadlineTimer.prototype, {
      schedule(this: TimerInternals, deadline: number) {
        if (deadline < (deadlines.get(this) ?? Infinity)) deadlines.set(this, deadline);
      },
      cancel(this: TimerInternals) {
        deadlines.delete(this);
      },
    });
    getServerTimeMs();
    onTestFinished(() => {
      [Date.now, globalThis.performance] = [realNow, realPerformance];
      Object.assign(DeadlineTimer.prototype, { schedule, cancel });
    });
  }

  /** Moves only the wall clock. */
  step(deltaMs: number) {
    this.#stepMs += deltaMs;
    getServerTimeMs();
  }

  async advance(durationMs: number) {
    const endMs = this.nowMs + durationMs;
    for (;;) {
      await this.settle();
      // The runner's report of its timers follows the commit of its progress.
      await setImmediate();
      const waits = Array.from(this.#deadlines, ([timer, deadline]) => ({ timer, ms: deadline - timer.getTimeMs() }));
      const [next] = waits.sort((a, b) => a.ms - b.ms);
      if (next?.ms <= 0) {
        this.#deadlines.delete(next.timer);
        next.timer.onDeadline();
      } else if (this.nowMs === endMs) return;
      // The server reads its clock every second, which is when it confirms a step.
      else this.nowMs = Math.min(endMs, this.nowMs + Math.ceil(Math.min(next?.ms ?? Infinity, 1000)));
      getServerTimeMs();
    }
  }
}

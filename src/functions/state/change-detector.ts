import type { FieldState } from "./field-state.ts";

/** The number of values that may be compared after single calls, between two commits of output, regardless of time. */
const COMPARISON_BUDGET = 5000;
/** Beyond the budget, calls run for this many times the duration of a comparison before the next one. */
const CALL_TIME_RATIO = 10;

/**
 * Finds out whether the calls of a class without `state` leave its fields unchanged. It compares them before each commit
 * of output, and after each call if that is cheap. Both methods return false if there is something to rebuild.
 */
export class ChangeDetector {
  #budget = COMPARISON_BUDGET;
  #hasUncomparedCall = false;
  #comparisonDurationMs = Infinity;
  /** The start of the calls since the last comparison or commit, so that idle time does not count. */
  #callsStartMs: number | undefined;

  constructor(private readonly fieldState: FieldState) {}

  checkAfterCall(): boolean {
    this.#budget -= this.fieldState.comparisonCost;
    if (this.#budget >= 0) return this.#compareFields();
    const nowMs = performance.now();
    this.#callsStartMs ??= nowMs;
    this.#hasUncomparedCall = true;
    return nowMs - this.#callsStartMs < CALL_TIME_RATIO * this.#comparisonDurationMs || this.#compareFields();
  }

  /** A call that `hasFailed` may have undone the change of the call before it, as by emptying a buffer. */
  checkBeforeCommit(hasFailed: boolean): boolean {
    const isUnchanged = !this.#hasUncomparedCall || ((!hasFailed || this.fieldState.isEmpty) && this.#compareFields());
    this.#budget = COMPARISON_BUDGET;
    this.#callsStartMs = undefined;
    return isUnchanged;
  }

  #compareFields(): boolean {
    const startMs = performance.now();
    const isUnchanged = this.fieldState.isUnchanged();
    this.#callsStartMs = performance.now();
    this.#comparisonDurationMs = this.#callsStartMs - startMs;
    this.#hasUncomparedCall = false;
    return isUnchanged;
  }
}

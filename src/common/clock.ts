/** A larger difference between the wall clock's progress and the monotonic clock's is a step. */
const STEP_THRESHOLD_MS = 1500;
/** NTP slews a clock by at most 500 ppm. */
const MAX_DRIFT_RATE = 0.0005;
/** A step that persists this long is a correction of the clock, or a resume from suspend. */
const STEP_CONFIRMATION_MS = 60_000;

/** The wall clock minus the monotonic clock, as measured at `monotonicMs`. */
interface ClockOffset {
  readonly offsetMs: number;
  readonly monotonicMs: number;
}

let accepted: ClockOffset;
/** The first reading of a step that is not confirmed yet. */
let pendingStep: ClockOffset | undefined;
/** Offsets from different monotonic clocks are not comparable, and fake timers replace the global one. */
let monotonicClock: typeof performance | undefined;

/**
 * The server's time in whole epoch milliseconds: `Date.now()` with steps filtered out. After a step in either direction
 * it advances with the monotonic clock, and adopts the step once that has persisted for `STEP_CONFIRMATION_MS`. The
 * result can therefore decrease. Use `performance.now()` for intervals.
 */
export function getServerTimeMs(): number {
  const monotonicMs = performance.now();
  const wallMs = Date.now();
  const reading = { offsetMs: wallMs - monotonicMs, monotonicMs };
  if (monotonicClock === performance && isStep(accepted, reading)) {
    if (!pendingStep || isStep(pendingStep, reading)) pendingStep = reading;
    const isConfirmed = monotonicMs - pendingStep.monotonicMs >= STEP_CONFIRMATION_MS;
    if (!isConfirmed) return Math.ceil(monotonicMs + accepted.offsetMs);
  }
  monotonicClock = performance;
  accepted = reading;
  pendingStep = undefined;
  return wallMs;
}

function isStep(earlier: ClockOffset, later: ClockOffset): boolean {
  const maxDriftMs = (later.monotonicMs - earlier.monotonicMs) * MAX_DRIFT_RATE;
  return Math.abs(later.offsetMs - earlier.offsetMs) > STEP_THRESHOLD_MS + maxDriftMs;
}

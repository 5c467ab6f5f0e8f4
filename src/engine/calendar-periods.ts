// Boundaries and expiry times of the periods that have no constant length: months, and periods in local time.
// Every boundary is a whole millisecond, so the arithmetic is in milliseconds, where it is exact.
import { getNominalLength } from "../cql/duration.ts";
import type { Period } from "../cql/logical-plan.ts";
import { getEpochMonth, getMonthStartMs, MS_PER_DAY } from "../types/temporal/calendar.ts";
import { TimeZone } from "../types/temporal/time-zone.ts";
import { getEpochMs, getNanoOfMs, toInstant } from "../types/temporal/timestamp-value.ts";
import type { Micros } from "../types/value.ts";
import type { ExpiryFunction, Schedule } from "./time-arithmetic.ts";

/** Weeks count from Monday, 1969-12-29. */
const WEEK_ORIGIN_MS = -3 * MS_PER_DAY;

/** Returns the first multiple of `period` after `localMs`, in local time. */
function getNextLocalBoundary(localMs: number, period: Period): number {
  const { count, unit } = period;
  if (unit === "MONTH") return getMonthStartMs((Math.floor(getEpochMonth(localMs) / count) + 1) * count);
  const lengthMs = getNominalLength(period) / 1000;
  const originMs = unit === "WEEK" ? WEEK_ORIGIN_MS : 0;
  return originMs + (Math.floor((localMs - originMs) / lengthMs) + 1) * lengthMs;
}

/**
 * Returns the local time after which the next boundary must lie. `toLocalMs` is constant over times that have no local
 * time of their own, and a boundary at that constant is still ahead of them.
 */
function getLastPassedMs(epochMs: number, toLocalMs: (epochMs: number) => number): number {
  return Math.min(toLocalMs(epochMs), toLocalMs(epochMs + 1) - 1);
}

/**
 * The boundaries are the first instants at which local time reaches a multiple of the period. A period that fits in
 * the overlap at a transition has boundaries in the second pass too, so that an hour remains 60 minutes.
 */
export class CalendarSchedule implements Schedule {
  readonly #zone: TimeZone;
  /** No boundary lies between these two. */
  #cachedTime: Micros = Infinity;
  #cachedBoundary: Micros = Infinity;

  constructor(private readonly period: Period) {
    this.#zone = TimeZone.get(period.timeZone ?? "UTC");
  }

  getNextBoundary(time: Micros): Micros {
    if (time >= this.#cachedTime && time < this.#cachedBoundary) return this.#cachedBoundary;
    if (!Number.isFinite(time)) return time;
    this.#cachedTime = time;
    this.#cachedBoundary = this.#computeNextBoundaryMs(getEpochMs(time)) * 1000;
    return this.#cachedBoundary;
  }

  getPreviousBoundary(time: Micros): Micros {
    if (!Number.isFinite(time)) return time;
    const lengthMs = getNominalLength(this.period) / 1000;
    let startMs = getEpochMs(time) - lengthMs;
    while (this.#computeNextBoundaryMs(startMs) * 1000 >= time) startMs -= lengthMs;
    while (this.#computeNextBoundaryMs(startMs) * 1000 < time) startMs = this.#computeNextBoundaryMs(startMs);
    return startMs * 1000;
  }

  isBoundary(time: Micros): boolean {
    if (time > this.#cachedTime && time <= this.#cachedBoundary) return time === this.#cachedBoundary;
    return Number.isFinite(time) && this.#computeNextBoundaryMs(getEpochMs(time) - 1) * 1000 === time;
  }

  #computeNextBoundaryMs(epochMs: number): number {
    const zone = this.#zone;
    const { oldOffsetMs, newOffsetMs, transitionEpochMs } = zone.getOffsets(epochMs);
    if (getNominalLength(this.period) > (oldOffsetMs - newOffsetMs) * 1000) {
      const localMs = getLastPassedMs(epochMs, (ms) => zone.toMonotonicLocalMs(ms));
      return zone.toEarliestEpochMs(getNextLocalBoundary(localMs, this.period));
    }
    const boundaryMs = getNextLocalBoundary(epochMs + oldOffsetMs, this.period) - oldOffsetMs;
    if (boundaryMs < transitionEpochMs) return boundaryMs;
    return getNextLocalBoundary(Math.max(epochMs, transitionEpochMs - 1) + newOffsetMs, this.period) - newOffsetMs;
  }
}

/** Adds `monthCount` months. A day that the resulting month lacks maps to that month's end, which retains the order. */
function addMonths(localMs: number, monthCount: number): number {
  const month = getEpochMonth(localMs);
  const sumMs = getMonthStartMs(month + monthCount) + localMs - getMonthStartMs(month);
  return Math.min(sumMs, getMonthStartMs(month + monthCount + 1));
}

/** Returns a function that adds `range` to the local time of an instant, and never decreases. */
function createRangeAdder(range: Period, zone: TimeZone): (epochMs: number) => number {
  if (range.unit === "MONTH") return (epochMs) => addMonths(zone.toMonotonicLocalMs(epochMs), range.count);
  const lengthMs = getNominalLength(range) / 1000;
  return (epochMs) => zone.toMonotonicLocalMs(epochMs) + lengthMs;
}

/** A tuple expires when local time reaches its own local time plus `range`. */
export function createSlidingExpiry(range: Period): ExpiryFunction {
  const zone = TimeZone.get(range.timeZone ?? "UTC");
  const addRange = createRangeAdder(range, zone);
  return memoizeExpiry((tupleTime) => {
    const epochMs = getEpochMs(tupleTime);
    const expiryMs = zone.toEarliestEpochMs(addRange(epochMs));
    const nanoOfMs = getNanoOfMs(tupleTime);
    // Where several milliseconds share an expiry time, their fractions would break the order.
    const hasFraction = nanoOfMs > 0 && zone.toEarliestEpochMs(addRange(epochMs + 1)) > expiryMs;
    return { start: tupleTime, end: tupleTime + 1, expiryTime: toInstant(expiryMs, hasFraction ? nanoOfMs : 0) };
  });
}

/** A tuple expires at the first boundary of `slide` after its own local time plus `range`. */
export function createHoppingExpiry(range: Period, slide: Period, schedule: Schedule): ExpiryFunction {
  const zone = TimeZone.get(range.timeZone ?? "UTC");
  const addRange = createRangeAdder(range, zone);
  const computeExpiry = (epochMs: number): Micros => {
    let boundaryMs = getNextLocalBoundary(getLastPassedMs(epochMs, addRange), slide);
    if (range.unit === "MONTH") boundaryMs = skipClampedDays(boundaryMs, zone.toLocalMs(epochMs), range.count, slide);
    // A transition that skips `boundaryMs` need not be a boundary itself, if `slide` is aligned with UTC.
    return schedule.getNextBoundary((zone.toEarliestEpochMs(boundaryMs) - 1) * 1000);
  };
  return memoizeExpiry((tupleTime) => {
    const expiryTime = computeExpiry(getEpochMs(tupleTime));
    // The tuples of one slide usually expire together.
    const slideEnd = schedule.getNextBoundary(tupleTime);
    const isShared = computeExpiry(getEpochMs(slideEnd) - 1) === expiryTime;
    return { start: tupleTime, end: isShared ? slideEnd : tupleTime + 1, expiryTime };
  });
}

/** A month before March 29, 30 or 31 is February 28, so the windows that end then still contain that day's tuples. */
function skipClampedDays(boundaryMs: number, tupleMs: number, monthCount: number, slide: Period): number {
  const month = getEpochMonth(tupleMs);
  const monthEndMs = getMonthStartMs(month + monthCount + 1);
  const lastDayMs = getMonthStartMs(month + 1) - MS_PER_DAY;
  const windowStartMs = lastDayMs + boundaryMs - Math.floor(boundaryMs / MS_PER_DAY) * MS_PER_DAY;
  return boundaryMs < monthEndMs && windowStartMs <= tupleMs ? getNextLocalBoundary(monthEndMs - 1, slide) : boundaryMs;
}

/** The tuples with times in [start, end) expire at `expiryTime`. */
type ExpirySpan = Readonly<{ start: Micros; end: Micros; expiryTime: Micros }>;

/** Caches two spans, because at every step a window asks for the expiry of its oldest and of its newest tuple. */
function memoizeExpiry(computeSpan: (tupleTime: Micros) => ExpirySpan): ExpiryFunction {
  let recent: ExpirySpan = { start: NaN, end: NaN, expiryTime: NaN };
  let other = recent;
  return (tupleTime) => {
    if (tupleTime >= recent.start && tupleTime < recent.end) return recent.expiryTime;
    if (!Number.isFinite(tupleTime)) return tupleTime;
    const span = tupleTime >= other.start && tupleTime < other.end ? other : computeSpan(tupleTime);
    other = recent;
    recent = span;
    return span.expiryTime;
  };
}

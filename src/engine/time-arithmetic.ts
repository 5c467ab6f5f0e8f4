// Arithmetic on the times of instants. Far from 1970, a time in microseconds is the double nearest to a whole
// millisecond, and plain arithmetic would miss it by a rounding error.
import { getNominalLength, isTumbling } from "../cql/duration.ts";
import type { Period, RangeWindowSpec } from "../cql/logical-plan.ts";
import type { Micros } from "../types/value.ts";
import { CalendarSchedule, createHoppingExpiry, createSlidingExpiry } from "./calendar-periods.ts";

/** The boundaries of a SLIDE or an RSTREAM period. */
export interface Schedule {
  /** Returns the first boundary after `time`. Infinite times are returned unchanged. */
  getNextBoundary(time: Micros): Micros;
  /** Returns the last boundary before `time`. */
  getPreviousBoundary(time: Micros): Micros;
  isBoundary(time: Micros): boolean;
}

/** Maps a tuple's time to the time at which it leaves its window. Never decreases, and maps Infinity to itself. */
export type ExpiryFunction = (tupleTime: Micros) => Micros;

export function createSchedule(period: Period): Schedule {
  if (!hasConstantLength(period) || period.unit === "WEEK") return new CalendarSchedule(period);
  const length = getNominalLength(period);
  return {
    getNextBoundary: (time) => getNextMultiple(time, length),
    getPreviousBoundary: (time) => 0 - getNextMultiple(-time, length),
    isBoundary: (time) => Math.round(time / length) * length === time,
  };
}

export function createExpiryFunction(window: RangeWindowSpec): ExpiryFunction {
  const { range, slide } = window;
  const length = getNominalLength(range);
  if (!slide) return hasConstantLength(range) ? (time) => addDuration(time, length) : createSlidingExpiry(range);
  const schedule = createSchedule(slide);
  if (hasConstantLength(range)) return (time) => schedule.getNextBoundary(addDuration(time, length));
  if (!isTumbling(window)) return createHoppingExpiry(range, slide, schedule);
  // A schedule caches one boundary, so the window's end and its expiry each have their own.
  const expirySchedule = createSchedule(slide);
  return (time) => expirySchedule.getNextBoundary(schedule.getNextBoundary(time));
}

function hasConstantLength({ unit, timeZone }: Period): boolean {
  return unit !== "MONTH" && timeZone === undefined;
}

export function addDuration(time: Micros, duration: Micros): Micros {
  const sum = time + duration;
  const isExact = Math.max(Math.abs(time), Math.abs(sum)) <= Number.MAX_SAFE_INTEGER;
  return isExact ? sum : (Math.round(time / 1000) + duration / 1000) * 1000;
}

/** Returns the smallest multiple of `period` that is greater than `time`. */
export function getNextMultiple(time: Micros, period: Micros): Micros {
  const nearest = Math.round(time / period);
  return (nearest + (nearest * period > time ? 0 : 1)) * period;
}

/** Beyond the safe integers, a double cannot step by one microsecond, and timestamps are whole milliseconds. */
export function getPreviousTime(time: Micros): Micros {
  return time - (Number.isSafeInteger(time) ? 1 : 500);
}

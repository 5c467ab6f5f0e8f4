// The warnings about time in a group's status.
import type { Micros } from "../../types/value.ts";
import type { InputStream } from "../input-stream.ts";
import { EventTimeTracker, MAX_FLUSH_LEAD } from "./event-time-tracker.ts";

/** `omittedCount` is the number of the stream's tuples that the engine has set aside as late. */
export function getLateWarning({ plan, settings, state }: InputStream, omittedCount: number): string | undefined {
  const count = state.discardedCount + omittedCount;
  if (count === 0 || state.maxLateness === 0) return undefined;
  const isCovered = settings.maxDelay !== "auto" && settings.maxDelay * 1000 >= state.maxLateness;
  const remedy = isCovered
    ? "They were within stream.maxDelay, but a flush, a heartbeat or silence had advanced time past them."
    : `stream.maxDelay = ${formatRoundedUp(state.maxLateness)} would have covered them.`;
  const tuples = count === 1 ? "1 late tuple was" : `${count} late tuples were`;
  return `Stream "${plan.name}": ${tuples} left out of a result, and set aside. ${remedy}`;
}

export function getLeadWarning({ plan, tracker, state }: InputStream, now: Micros): string | undefined {
  const isEventTime = tracker instanceof EventTimeTracker;
  const lead = (isEventTime ? state.watermark : state.releasedUntil) - now;
  if (lead <= MAX_FLUSH_LEAD) return undefined;
  const effect = isEventTime
    ? "Tuples with the current time are late until the clock catches up."
    : "The clock was set back. Time advances 10% slower until the clock catches up.";
  return `The time of stream "${plan.name}" is ${formatRoundedUp(lead)} ahead of the server's clock. ${effect}`;
}

/** Formats `duration` as a property value, in a unit that gives at most three digits if there is one. */
function formatRoundedUp(duration: Micros): string {
  const units = [
    ["s", 1e6],
    ["m", 60e6],
    ["h", 3600e6],
  ] as const;
  const [unit, size] = units.find(([, size]) => duration / size <= 999) ?? ["d", 86_400e6];
  return `${Math.ceil(duration / size)}${unit}`;
}

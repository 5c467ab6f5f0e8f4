import { isDeepStrictEqual } from "node:util";
import type { Micros } from "../types/value.ts";
import type { Period, WindowSpec } from "./logical-plan.ts";

const FIXED_UNIT_MICROS = { MILLISECOND: 1e3, SECOND: 1e6, MINUTE: 60e6, HOUR: 3600e6, DAY: 86_400e6 };
/** Nominal lengths: a day has 24 hours, and a month has 31 days. */
export const UNIT_MICROS = { ...FIXED_UNIT_MICROS, WEEK: 7 * 86_400e6, MONTH: 31 * 86_400e6 };

export function getNominalLength({ count, unit }: Period): Micros {
  return unit === "MICROSECOND" ? count : count * UNIT_MICROS[unit];
}

export function isTumbling(window: WindowSpec | undefined): boolean {
  return window?.kind === "range" && isDeepStrictEqual(window.range, window.slide);
}

/** Formats `micros` as CQL, in the largest unit that divides it. */
export function formatDuration(micros: Micros): string {
  const [unit, size] = Object.entries(FIXED_UNIT_MICROS).findLast(([, size]) => micros % size === 0) as [
    string,
    number,
  ];
  return `${micros / size} ${unit}`;
}

/** Formats `period` as CQL, without its time zone. */
export function formatPeriod({ count, unit }: Period): string {
  return unit === "MICROSECOND" ? formatDuration(count) : `${count} ${unit}`;
}

// Binds the durations of windows and RSTREAM. A period has a time zone only if that affects its results, so that a
// change of the group's zone resets no other query.
import type { TimeZone } from "../../types/temporal/time-zone.ts";
import { CqlError } from "../cql-error.ts";
import { formatPeriod, getNominalLength, UNIT_MICROS } from "../duration.ts";
import type { Period, RangeWindowSpec } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import { bindInterval } from "./literals.ts";

function bindDuration({ amount, unit }: ast.Duration, keyword: string): Period {
  const micros = bindInterval({ amount, unit });
  if (micros <= 0) {
    throw new CqlError(amount.offset, `The ${keyword} duration must be greater than zero, not ${amount.text} ${unit}.`);
  }
  const isCalendarUnit = unit === "WEEK" || unit === "MONTH";
  return isCalendarUnit ? { count: micros / UNIT_MICROS[unit], unit } : { count: micros, unit: "MICROSECOND" };
}

/** Binds a period whose multiples in local time are boundaries. */
export function bindPeriod(node: ast.Duration, keyword: string, zone: TimeZone): Period {
  const period = bindDuration(node, keyword);
  return zone.isAlignedWithUtc(getNominalLength(period) / 1000) ? period : { ...period, timeZone: zone.id };
}

export function bindRangeWindow(node: Extract<ast.Window, { kind: "range" }>, zone: TimeZone): RangeWindowSpec {
  const range = bindDuration(node.range, "RANGE");
  const slide = node.slide && bindPeriod(node.slide, "SLIDE", zone);
  if (slide && formatPeriod(slide) === formatPeriod(range)) return { kind: "range", range: slide, slide };
  const slideLength = slide ? getNominalLength(slide) : 0;
  // Hours are elapsed time, unless they span whole slides, which a transition may lengthen or shorten.
  const spansWholeSlides = slideLength > UNIT_MICROS.HOUR && getNominalLength(range) % slideLength === 0;
  const isLocal = UNIT_MICROS[node.range.unit] >= UNIT_MICROS.DAY || spansWholeSlides;
  const usesZone = range.unit === "MONTH" ? !zone.isAlignedWithUtc(Infinity) : isLocal && zone.hasTransitions();
  return { kind: "range", range: usesZone ? { ...range, timeZone: zone.id } : range, ...(slide && { slide }) };
}

// Conversions of non-NULL values between SQL types, as CAST performs them.
import { assertUnreachable } from "../common/errors.ts";
import { MAX_DECIMAL_DIGITS } from "../types/decimal.ts";
import { normalizeDecimalText } from "../types/number-text.ts";
import { createValueParser, formatValue, getTypeKind, TYPE_DEFINITIONS } from "../types/sql-types.ts";
import { clampToCalendar, MS_PER_DAY } from "../types/temporal/calendar.ts";
import { getResolutionNanos, truncateTimestamp } from "../types/temporal/temporal-types.ts";
import type { TimeZone } from "../types/temporal/time-zone.ts";
import { TimestampParser } from "../types/temporal/timestamp-parser.ts";
import { createTimestampValue, getEpochMs, getNanoOfMs } from "../types/temporal/timestamp-value.ts";
import type { TypeKind } from "../types/type-definition.ts";
import type { SqlType, Value } from "../types/value.ts";
import { HALF_UP, roundToScale } from "./numeric/decimal-arithmetic.ts";
import { toFraction } from "./numeric/fraction.ts";
import { getSubstring } from "./text/code-points.ts";

/** Throws a ValueError if the target type cannot represent `value`. */
type Converter = (value: Value) => Value;

/** For each target kind but text, the other kinds that can be cast to it. Every kind converts to and from text. */
const CASTABLE_KINDS: Partial<Record<TypeKind, readonly TypeKind[]>> = {
  integer: ["float", "decimal", "boolean"],
  float: ["integer", "decimal"],
  decimal: ["integer", "float"],
  boolean: ["integer"],
  date: ["timestamp"],
  time: ["timestamp"],
  timestamp: ["date"],
};

export function canConvert(from: SqlType, to: SqlType): boolean {
  const sourceKinds = CASTABLE_KINDS[getTypeKind(to)];
  return !sourceKinds || [...sourceKinds, getTypeKind(to), "text"].includes(getTypeKind(from));
}

/** Whether every value of `from` is a value of `to` with the same representation. */
export function isWidening(from: SqlType, to: SqlType): boolean {
  const [fromKind, toKind] = [getTypeKind(from), getTypeKind(to)];
  if (toKind === "float") return to.name !== "REAL" && (fromKind === "float" || isSmallInteger(from));
  if (fromKind !== toKind) return false;
  if (toKind === "integer") return getMaxInteger(from) <= getMaxInteger(to);
  return toKind === "timestamp" ? getResolutionNanos(from) >= getResolutionNanos(to) : to.size === undefined;
}

const getMaxInteger = (type: SqlType): number => Number(TYPE_DEFINITIONS[type.name].range?.[1]);

/** Whether `type` has at most 32 bits, so that its values are never bigints and the sum of two is a safe integer. */
export function isSmallInteger(type: SqlType): boolean {
  return getTypeKind(type) === "integer" && type.name !== "BIGINT";
}

/** Whether the conversion is between a TIMESTAMP and a local date or time. A TIMESTAMP's text form is always in UTC. */
export function involvesLocalTime(from: SqlType, to: SqlType): boolean {
  const [fromKind, toKind] = [getTypeKind(from), getTypeKind(to)];
  return fromKind === "timestamp" ? toKind === "date" || toKind === "time" : toKind === "timestamp";
}

/** Without `zone`, local times are in UTC. */
export function createConverter(from: SqlType, to: SqlType, zone?: TimeZone): Converter {
  if (isWidening(from, to)) return (value) => value;
  const parse = createValueParser(to);
  const [fromKind, toKind] = [getTypeKind(from), getTypeKind(to)];
  const convertViaText: Converter = (value) => parse(formatValue(from, value));
  switch (toKind) {
    case "integer":
      return fromKind === "boolean" ? Number : createIntegerConverter(to, parse);
    case "float":
      return fromKind === "integer" && to.name !== "REAL" ? Number : convertViaText;
    case "decimal":
      return (value) => parse(roundToType(normalizeDecimalText(formatValue(from, value)), to));
    case "text":
      // As in SQL, text is truncated to the target size, and any other value that is too long is an error.
      return fromKind === "text" ? (value) => getSubstring(value as string, 1, to.size) : convertViaText;
    case "boolean":
      return fromKind === "integer" ? (value) => value !== 0 : convertViaText;
    case "date":
      return fromKind === "text" ? convertViaText : (value) => Math.floor(getLocalMs(value, zone) / MS_PER_DAY);
    case "time":
      return fromKind === "text" ? convertViaText : (value) => getSecondOfDay(getLocalMs(value, zone));
    case "timestamp":
      if (fromKind === "text") return zone ? createLocalTimestampParser(to, zone) : convertViaText;
      if (fromKind === "date") return (days) => localToTimestamp((days as number) * MS_PER_DAY * 1000, zone);
      return (value) => createTimestampValue(getEpochMs(value), getNanoOfMs(value) - (getNanoOfMs(value) % 1000));
    default:
      return assertUnreachable(toKind);
  }
}

export function getLocalMs(timestamp: Value, zone: TimeZone | undefined): number {
  return zone ? clampToCalendar(zone.toLocalMs(getEpochMs(timestamp))) : getEpochMs(timestamp);
}

/** Converts `localTime`, which is counted like a TIMESTAMP in UTC. Unlike for input, a gap or an overlap is no error. */
export function localToTimestamp(localTime: Value, zone: TimeZone | undefined): Value {
  const localMs = getEpochMs(localTime);
  return createTimestampValue(clampToCalendar(zone?.toCompatibleEpochMs(localMs) ?? localMs), getNanoOfMs(localTime));
}

/** Returns a function that parses text. If it has no offset, the result is a local time, counted as if in UTC. */
export function createTimestampTextParser(type: SqlType): (text: string) => { value: Value; isLocalTime: boolean } {
  const parser = new TimestampParser({ timeZone: "UTC" });
  return (text) => {
    parser.parse(text);
    return { value: truncateTimestamp(type, parser.epochMs, parser.nanoOfMs), isLocalTime: parser.isLocalTime };
  };
}

function createLocalTimestampParser(type: SqlType, zone: TimeZone): Converter {
  const parse = createTimestampTextParser(type);
  return (text) => {
    const { value, isLocalTime } = parse(text as string);
    return isLocalTime ? localToTimestamp(value, zone) : value;
  };
}

export function getSecondOfDay(epochMs: number): number {
  return Math.floor((epochMs - Math.floor(epochMs / MS_PER_DAY) * MS_PER_DAY) / 1000);
}

function createIntegerConverter(to: SqlType, parse: (text: string) => Value): Converter {
  const maxSafeValue = Math.min(getMaxInteger(to), Number.MAX_SAFE_INTEGER);
  return (value) => {
    if (typeof value === "number" && Math.abs(value) <= maxSafeValue) return Math.trunc(value) + 0;
    // `String` returns the shortest representation of a large double, not its exact value.
    const digits = normalizeDecimalText(String(Number.isInteger(value) ? BigInt(value as number) : value));
    return parse(digits.split(".")[0]);
  };
}

function roundToType(decimal: string, { size, scale }: SqlType): string {
  const precision = size ?? MAX_DECIMAL_DIGITS;
  if (scale === undefined && decimal.length <= precision) return decimal;
  const minMagnitude = size === undefined ? -Infinity : 0;
  const targetScale = scale ?? Math.max(precision - Math.max(getMagnitude(decimal), minMagnitude), 0);
  return roundToScale(toFraction(decimal), targetScale, HALF_UP);
}

/** Returns the number of digits before the point or, below 1, minus the number of zeros directly after it. */
function getMagnitude(decimal: string): number {
  const pointIndex = decimal.includes(".") ? decimal.indexOf(".") : decimal.length;
  const firstDigitIndex = decimal.search(/[1-9]/);
  return pointIndex - firstDigitIndex + (firstDigitIndex < pointIndex ? 0 : 1);
}

/** Substitutes that are outside the range of DECIMAL, and sort like the non-finite doubles that they replace. */
const NON_FINITE_DECIMALS = new Map([
  [-Infinity, "-1".padEnd(1002, "0")],
  [Infinity, "1".padEnd(1001, "0")],
  [NaN, "2".padEnd(1001, "0")],
]);

/** Converts a number to another kind for comparison. It never throws, and never makes unequal numbers equal. */
export function createComparisonConverter(from: SqlType, to: SqlType): Converter {
  if (getTypeKind(to) === "decimal") {
    return (value) => NON_FINITE_DECIMALS.get(value as number) ?? normalizeDecimalText(formatValue(from, value));
  }
  // JavaScript compares a bigint with a double exactly, so a bigint that no double equals is not converted.
  return (value) => (typeof value === "bigint" && BigInt(Number(value)) === value ? Number(value) : value);
}

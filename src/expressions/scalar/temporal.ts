// Date and time functions. They use arithmetic and Date, since Temporal would be much slower per tuple.
import { EvaluationError } from "../../common/errors.ts";
import { formatSuggestion } from "../../common/identifiers.ts";
import { getTypeKind } from "../../types/sql-types.ts";
import {
  clampToCalendar,
  getEpochMonth,
  getMonthStartMs,
  MAX_EPOCH_MS,
  MIN_EPOCH_MS,
  MS_PER_DAY,
} from "../../types/temporal/calendar.ts";
import type { TimeZone } from "../../types/temporal/time-zone.ts";
import * as timestamps from "../../types/temporal/timestamp-value.ts";
import type { SqlType, Value } from "../../types/value.ts";
import { ValueError } from "../../types/value-error.ts";
import { BIGINT, coerce, coerceForComparison, DATE, DOUBLE, INT, TIME, TIMESTAMP, VARCHAR } from "../coercion.ts";
import { getLocalMs, getSecondOfDay } from "../conversions.ts";
import { createLiteral, type Expression } from "../expression.ts";
import type { Integer } from "../numeric/fraction.ts";
import { generateCall } from "./codegen.ts";
import { coerceArgument, createSignature, type ScalarFunctionTable } from "./scalar-function.ts";

const TEMPORAL_TYPES = [TIMESTAMP, DATE, TIME];

/** Returns a function that converts a value of `type` to local milliseconds. A TIME is on 1970-01-01. */
function createEpochMsConverter(type: SqlType, zone?: TimeZone): (value: Value) => number {
  if (getTypeKind(type) === "timestamp") return zone ? (value) => getLocalMs(value, zone) : timestamps.getEpochMs;
  const unitMs = getTypeKind(type) === "date" ? MS_PER_DAY : 1000;
  return (value) => (value as number) * unitMs;
}

const floorTo = (epochMs: number, unitMs: number): number => Math.floor(epochMs / unitMs) * unitMs;
const getIsoWeekday = (epochMs: number): number => new Date(epochMs).getUTCDay() || 7;
const floorToWeek = (epochMs: number): number =>
  floorTo(epochMs, MS_PER_DAY) - (getIsoWeekday(epochMs) - 1) * MS_PER_DAY;
const getDayOfYear = (epochMs: number): number => Math.floor((epochMs - floorToMonths(epochMs, 12)) / MS_PER_DAY) + 1;

function floorToMonths(epochMs: number, monthCount: number): number {
  return getMonthStartMs(floorTo(getEpochMonth(epochMs), monthCount));
}

const TRUNCATORS: Readonly<Record<string, (epochMs: number) => number>> = {
  YEAR: (epochMs) => floorToMonths(epochMs, 12),
  QUARTER: (epochMs) => floorToMonths(epochMs, 3),
  MONTH: (epochMs) => floorToMonths(epochMs, 1),
  WEEK: floorToWeek,
  DAY: (epochMs) => floorTo(epochMs, MS_PER_DAY),
  HOUR: (epochMs) => floorTo(epochMs, 3_600_000),
  MINUTE: (epochMs) => floorTo(epochMs, 60_000),
  SECOND: (epochMs) => floorTo(epochMs, 1000),
  MILLISECOND: Math.floor,
};

const EXTRACTORS: Readonly<Record<string, (epochMs: number, nanoOfMs: number) => number>> = {
  YEAR: (epochMs) => new Date(epochMs).getUTCFullYear(),
  QUARTER: (epochMs) => Math.floor(new Date(epochMs).getUTCMonth() / 3) + 1,
  MONTH: (epochMs) => new Date(epochMs).getUTCMonth() + 1,
  // An ISO week belongs to the year of its Thursday.
  WEEK: (epochMs) => Math.ceil(getDayOfYear(floorToWeek(epochMs) + 3 * MS_PER_DAY) / 7),
  DAY: (epochMs) => new Date(epochMs).getUTCDate(),
  DOY: getDayOfYear,
  DOW: (epochMs) => getIsoWeekday(epochMs) % 7,
  ISODOW: getIsoWeekday,
  HOUR: (epochMs) => Math.floor(getSecondOfDay(epochMs) / 3600),
  MINUTE: (epochMs) => Math.floor(getSecondOfDay(epochMs) / 60) % 60,
  SECOND: (epochMs) => getSecondOfDay(epochMs) % 60,
  MILLISECOND: (epochMs) => epochMs - floorTo(epochMs, 1000),
  MICROSECOND: (epochMs, nanoOfMs) => (epochMs - floorTo(epochMs, 1000)) * 1000 + Math.floor(nanoOfMs / 1000),
  EPOCH: (epochMs, nanoOfMs) => (epochMs + nanoOfMs / 1e6) / 1000,
};

const TIME_OF_DAY_UNITS = ["HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND", "EPOCH"];

/** An offset that is a multiple of this many milliseconds does not affect the unit. Any offset affects other units. */
const TRUNCATED_MS: Readonly<Record<string, number>> = { HOUR: 3_600_000, MINUTE: 60_000, SECOND: 1, MILLISECOND: 1 };
const EXTRACTED_CYCLE_MS: Readonly<Record<string, number>> = {
  MINUTE: 3_600_000,
  SECOND: 60_000,
  MILLISECOND: 1,
  MICROSECOND: 1,
  EPOCH: 1,
};

/** Returns the start of the tumbling window of one `unit` that contains `epochMs`. */
function truncateInZone(unit: string, epochMs: number, zone: TimeZone): number {
  const localMs = zone.toLocalMs(epochMs);
  const localStartMs = TRUNCATORS[unit](localMs);
  const startMs = epochMs - (localMs - localStartMs);
  // In an overlap, each pass has hours of its own, but not a day of its own.
  const isInSamePass = unit in TRUNCATED_MS && zone.toLocalMs(startMs) === localStartMs;
  return isInSamePass ? startMs : zone.toEarliestEpochMs(localStartMs);
}

const getLiteralText = (arg: Expression): string => (arg.kind === "literal" ? String(arg.value) : "");

function checkUnit(arg: Expression, units: readonly string[]): Expression {
  const text = getLiteralText(arg);
  const unit = text.toUpperCase().replace(/S$/, "");
  if (units.includes(unit)) return createLiteral(VARCHAR, unit);
  throw new ValueError(`The unit ${text} is not one of ${units.join(", ")}.${formatSuggestion(unit, units)}`);
}

function addInterval(time: Value, micros: number): Value {
  if (typeof time === "number" && Number.isSafeInteger(time + micros)) return time + micros;
  const result = timestamps.epochNanosToTimestamp(timestamps.getEpochNanos(time) + BigInt(micros) * 1000n);
  if (timestamps.getEpochMs(result) >= MIN_EPOCH_MS && timestamps.getEpochMs(result) <= MAX_EPOCH_MS) return result;
  const sum = `${timestamps.formatTimestamp(time as number)} + INTERVAL ${micros / 1e6} SECOND`;
  throw new EvaluationError("EVALUATION_FAILED", `${sum} is outside the years 0001 to 9999. Filter out such times.`);
}

/** Returns a function that adds whole days to the local time in `zone`. */
function createLocalAdder(zone: TimeZone): typeof addInterval {
  return (time, micros) => {
    const epochMs = timestamps.getEpochMs(time);
    return addInterval(time, (zone.toCompatibleEpochMs(zone.toLocalMs(epochMs) + micros / 1000) - epochMs) * 1000);
  };
}

export const TEMPORAL_FUNCTIONS: ScalarFunctionTable = {
  "+ INTERVAL": {
    usage: "timestamp ± INTERVAL n unit",
    summary: "Adds or subtracts a duration. The units are MILLISECOND to DAY, which is a calendar day.",
    isOperator: true,
    formatCall([time], { args, timeZone }) {
      const ms = Number(getLiteralText(args[1])) / 1000;
      const duration = timeZone ? `${Math.abs(ms) / MS_PER_DAY} DAY` : `${Math.abs(ms) / 1000} SECOND`;
      return `${time} ${ms < 0 ? "-" : "+"} INTERVAL ${duration}`;
    },
    checkTypes([arg, micros]) {
      const time = coerceArgument(arg, [TIMESTAMP, DATE]);
      const timestamp = time && coerce(time, TIMESTAMP);
      return timestamp && { type: timestamp.type, args: [timestamp, micros] };
    },
    canThrow: () => true,
    usesTimeZone: ({ args: [, length] }, zone) =>
      length.kind === "literal" && length.isLocalTime === true && zone.hasTransitions(),
    generateCode: (args, builder, _, zone) => generateCall(zone ? createLocalAdder(zone) : addInterval, args, builder),
  },
  EXTRACT: {
    usage: "EXTRACT(unit FROM time)",
    summary: `A field of a TIMESTAMP, DATE or TIME: ${Object.keys(EXTRACTORS).join(", ")}.`,
    formatCall: ([, time], { args }) => `EXTRACT(${getLiteralText(args[0])} FROM ${time})`,
    checkTypes(args) {
      const time = args.length === 2 ? coerceArgument(args[1], TEMPORAL_TYPES) : undefined;
      if (time === undefined) return undefined;
      const unit = checkUnit(args[0], getTypeKind(time.type) === "time" ? TIME_OF_DAY_UNITS : Object.keys(EXTRACTORS));
      return { type: getLiteralText(unit) === "EPOCH" ? DOUBLE : INT, args: [unit, time] };
    },
    usesTimeZone: ({ args: [unit, time] }, zone) =>
      getTypeKind(time.type) === "timestamp" &&
      !zone.isAlignedWithUtc(EXTRACTED_CYCLE_MS[getLiteralText(unit)] ?? Infinity),
    generateCode([unit, time], builder, _, zone) {
      const [extractField, toEpochMs] = [EXTRACTORS[getLiteralText(unit)], createEpochMsConverter(time.type, zone)];
      const getNanoOfMs = getTypeKind(time.type) === "timestamp" ? timestamps.getNanoOfMs : () => 0;
      return generateCall((value: Value) => extractField(toEpochMs(value), getNanoOfMs(value)), [time], builder);
    },
  },
  DATE_TRUNC: {
    usage: "DATE_TRUNC('unit', timestamp)",
    summary: `Truncates to the start of the unit: ${Object.keys(TRUNCATORS).join(", ")}.`,
    checkTypes(args) {
      const time = args.length === 2 ? coerceArgument(args[1], [TIMESTAMP, DATE]) : undefined;
      return time && { type: TIMESTAMP, args: [checkUnit(args[0], Object.keys(TRUNCATORS)), coerce(time, TIMESTAMP)] };
    },
    usesTimeZone: ({ args: [unit] }, zone) => !zone.isAlignedWithUtc(TRUNCATED_MS[getLiteralText(unit)] ?? Infinity),
    generateCode([unit, time], builder, _, zone) {
      const unitName = getLiteralText(unit);
      const truncate = zone
        ? (epochMs: number) => clampToCalendar(truncateInZone(unitName, epochMs, zone))
        : TRUNCATORS[unitName];
      const evaluate = (value: Value): Value =>
        timestamps.createTimestampValue(truncate(timestamps.getEpochMs(value)), 0);
      return generateCall(evaluate, [time], builder);
    },
  },
  TIMEDIFF: {
    usage: "TIMEDIFF(from, to)",
    summary: "The milliseconds from one TIMESTAMP, DATE or TIME to another.",
    checkTypes(args) {
      if (args.length !== 2) return undefined;
      // Two string literals have no other operand to take their type from, so their syntax decides.
      const types = args.every((arg) => /^\d+:/.test(getLiteralText(arg))) ? TIME : TEMPORAL_TYPES;
      return createSignature([types, types], BIGINT)(coerceForComparison(args));
    },
    generateCode(args, builder) {
      const toEpochMs = createEpochMsConverter(args[0].type);
      return generateCall((from: Value, to: Value) => toEpochMs(to) - toEpochMs(from), args, builder);
    },
  },
  NUMBER_TOTIME: {
    usage: "NUMBER_TOTIME(integer)",
    summary: "The TIME of day of a timestamp in milliseconds since 1970.",
    checkTypes: createSignature([INT], TIME),
    usesTimeZone: (_, zone) => !zone.isAlignedWithUtc(Infinity),
    generateCode(args, builder, _, zone) {
      const getTimeOfDay = (value: Integer): number => {
        const epochMs = typeof value === "number" ? value : Number(value % 86_400_000n);
        // Outside the calendar, the offset at its nearest end applies.
        const nearestMs = clampToCalendar(Number(value));
        return getSecondOfDay(zone ? (epochMs % MS_PER_DAY) + zone.toLocalMs(nearestMs) - nearestMs : epochMs);
      };
      return generateCall(getTimeOfDay, args, builder);
    },
  },
};

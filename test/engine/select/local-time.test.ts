// Compares windows and date functions in local time with Temporal, around the transitions of irregular zones.
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { explainQuery } from "../../../src/planner/explain.ts";
import type { PhysicalSelectQuery } from "../../../src/planner/physical-plan.ts";
import { formatValue } from "../../../src/types/sql-types.ts";
import { planFile, toPhysicalPlan } from "../../support/plan.ts";
import { type Row, SelectHarness } from "./harness.ts";

type Time = Temporal.ZonedDateTime;

const MINUTE = 60e6;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** Each zone is tested around its first two transitions after the date, or around the date if it has none. */
const ZONES = [
  ["UTC", "2024-02-28"],
  ["Asia/Kolkata", "2026-01-31"],
  ["Europe/Berlin", "2026-01-01"],
  ["America/St_Johns", "2026-01-01"],
  // Shifts by 30 minutes, and by 2 hours.
  ["Australia/Lord_Howe", "2026-01-01"],
  ["Antarctica/Troll", "2026-01-01"],
  // Midnight is skipped, and in Havana also repeated.
  ["America/Santiago", "2026-01-01"],
  ["America/Havana", "2026-01-01"],
  // December 30 is skipped.
  ["Pacific/Apia", "2011-12-01"],
];

const toMicros = (time: Time) => time.epochMilliseconds * 1000;
const toTime = (micros: number, zone: string) => new Temporal.ZonedDateTime(BigInt(micros) * 1000n, zone);
const parseMicros = (text: string) => Date.parse(text) * 1000;

function getAnchors(zone: string, date: string) {
  const start = Temporal.PlainDate.from(date).toZonedDateTime(zone);
  const first = start.getTimeZoneTransition("next");
  return (first ? [first, first.getTimeZoneTransition("next") as Time] : [start]).map(toMicros);
}

/** Returns ascending times within `span` of `anchor`, at and next to the quarter hours and elsewhere. */
async function sampleTimes(anchor: number, span: number) {
  const createOffset = (limit: number) => fc.integer({ min: -limit / (15 * MINUTE), max: limit / (15 * MINUTE) });
  const parts = fc.tuple(fc.oneof(createOffset(span), createOffset(3 * HOUR)), fc.constantFrom(-1, 0, 1, 7 * MINUTE));
  const samples = await fc.sample(parts, { seed: 1, numRuns: 100, unbiased: true });
  const times = samples.map(([quarterCount, offset]) => anchor + quarterCount * 15 * MINUTE + offset);
  return [...new Set([anchor - 1, anchor, ...times])].sort((a, b) => a - b);
}

function planQuery(query: string, zone: string) {
  return planFile(`REGISTER STREAM s (ts TIMESTAMP); REGISTER QUERY q ${query}`, [], { selectTimeZone: () => zone });
}

/** Sends a tuple at each of `times`, and runs all timers. Each returned row starts with the time of its instant. */
function runQuery(query: string, zone: string, times: number[]) {
  const harness = new SelectHarness(planQuery(query, zone));
  const rows: Row[] = [];
  const step = (time: number, tuples = {}) =>
    rows.push(...(harness.step(time, tuples).q ?? []).map((row) => [time, ...row]));
  for (const time of [...times, Infinity]) {
    while (harness.getNextTimerTime() < time) step(harness.getNextTimerTime());
    if (time < Infinity) step(time, { s: [[time]] });
  }
  return rows as number[][];
}

/** Returns the boundaries of a period of `minuteCount` minutes, which divides a day. */
function listClockBoundaries(zone: string, anchor: number, minuteCount: number) {
  const boundaries: number[] = [];
  const getLocalMinute = (micros: number) => (micros + toTime(micros, zone).offsetNanoseconds / 1000) / MINUTE;
  const shift = getLocalMinute(anchor - MINUTE) + 1 - getLocalMinute(anchor);
  let highestIndex = -Infinity;
  for (let time = anchor - 2 * DAY; time < anchor + 2 * DAY; time += 15 * MINUTE) {
    const index = getLocalMinute(time) / minuteCount;
    const isReached = Math.floor(index) > highestIndex || (Number.isInteger(index) && minuteCount <= shift);
    // A shift by whole periods moves no boundary.
    if (shift % minuteCount === 0 ? Number.isInteger(index) : isReached) boundaries.push(time);
    highestIndex = Math.max(highestIndex, Math.floor(index));
  }
  return boundaries;
}

const START_DATES = {
  DAY: (date: Temporal.PlainDate) => date,
  WEEK: (date: Temporal.PlainDate) => date.subtract({ days: date.dayOfWeek - 1 }),
  MONTH: (date: Temporal.PlainDate) => date.with({ day: 1 }),
  QUARTER: (date: Temporal.PlainDate) => date.with({ month: date.month - ((date.month - 1) % 3), day: 1 }),
};

describe.each(ZONES)("in %s", (zone, date) => {
  const anchors = getAnchors(zone, date);
  const getDate = (micros: number) => toTime(micros, zone).toPlainDate();
  const getDayStart = (day: Temporal.PlainDate) => toMicros(day.toZonedDateTime(zone));

  /** Checks the window operator and the fused aggregate. */
  function expectTumblingWindows(period: string, times: number[], getWindowEnd: (time: number) => number | undefined) {
    const expected = times.map((time) => [getWindowEnd(time), time]);
    for (const select of ["SELECT", "SELECT DISTINCT"]) {
      expect(runQuery(`RSTREAM (${select} ts FROM s[RANGE ${period} SLIDE ${period}])`, zone, times)).toEqual(expected);
    }
  }

  test("each tuple is in the one tumbling window of its local time", async () => {
    for (const anchor of anchors) {
      const times = await sampleTimes(anchor, DAY);
      for (const minuteCount of [15, 45, 60, 120, 360]) {
        const boundaries = listClockBoundaries(zone, anchor, minuteCount);
        expectTumblingWindows(`${minuteCount} MINUTES`, times, (time) => boundaries.find((end) => end > time));
      }
    }
  });

  test.each([
    ["1 DAY", "DAY", { days: 1 }, 2],
    ["1 WEEK", "WEEK", { weeks: 1 }, 10],
    ["1 MONTH", "MONTH", { months: 1 }, 40],
    ["3 MONTHS", "QUARTER", { months: 3 }, 400],
  ] as const)("windows of %s and DATE_TRUNC follow the calendar", async (period, unit, duration, dayCount) => {
    for (const anchor of anchors) {
      const times = await sampleTimes(anchor, dayCount * DAY);
      const getStartDate = (time: number) => START_DATES[unit](getDate(time));
      expectTumblingWindows(period, times, (time) => getDayStart(getStartDate(time).add(duration)));
      const expected = times.map((time) => [time, getDayStart(getStartDate(time))]);
      expect(runQuery(`SELECT DATE_TRUNC('${unit}', ts) FROM s`, zone, times)).toEqual(expected);
    }
  });

  test.each([
    ["3 DAYS", { days: 3 }],
    ["1 WEEK", { weeks: 1 }],
    ["1 MONTH", { months: 1 }],
  ])("a window of %s that slides daily starts at a local midnight", async (range, duration) => {
    for (const anchor of anchors) {
      const times = await sampleTimes(anchor, 35 * DAY);
      const days = Array.from({ length: 110 }, (_, i) => getDate(anchor).add({ days: i - 37 }));
      // A skipped day starts with the next one, whose window replaces its own.
      const starts = new Map(days.map((day) => [getDayStart(day), getDayStart(day.subtract(duration))]));
      const expected = [...starts].flatMap(([end, start]) => {
        const contents = times.filter((time) => time >= start && time < end);
        return contents.length > 0 ? [[end, contents[0], contents.at(-1)]] : [];
      });
      const query = `RSTREAM (SELECT MIN(ts), MAX(ts) FROM s[RANGE ${range} SLIDE 1 DAY])`;
      expect(runQuery(query, zone, times)).toEqual(expected);
    }
  });

  test("without SLIDE, a day ends at the same local time, and 24 hours are elapsed time", async () => {
    for (const anchor of anchors) {
      const times = await sampleTimes(anchor - DAY, 2 * DAY);
      const getExpiries = (range: string) => runQuery(`DSTREAM (SELECT ts FROM s[RANGE ${range}])`, zone, times);
      expect(getExpiries("24 HOURS")).toEqual(times.map((time) => [time + DAY, time]));
      const expiries = getExpiries("1 DAY");
      expect(expiries.map(([, time]) => time)).toEqual(times);
      for (const [expiry, time] of expiries) {
        const localTime = toTime(time, zone).toPlainDateTime();
        const isSecondPass = !localTime.toZonedDateTime(zone).equals(toTime(time, zone));
        const nextDay = localTime.add({ days: 1 }).toZonedDateTime(zone);
        const isSkipped = !nextDay.toPlainDateTime().equals(localTime.add({ days: 1 }));
        if (!isSecondPass) expect(expiry).toBe(isSkipped ? anchor : Number(nextDay.epochNanoseconds / 1000n));
      }
    }
  });

  test("functions read the local date and time", async () => {
    const fields = {
      YEAR: "year",
      MONTH: "month",
      WEEK: "weekOfYear",
      DAY: "day",
      DOY: "dayOfYear",
      ISODOW: "dayOfWeek",
      HOUR: "hour",
      MINUTE: "minute",
    } as const;
    const extracts = Object.keys(fields).map((unit) => `EXTRACT(${unit} FROM ts)`);
    const query = `SELECT ${extracts}, DATE_TRUNC('hour', ts), CAST(CAST(ts AS DATE) AS TIMESTAMP),
      CAST(CAST(ts AS DATE) || ' ' || CAST(ts AS TIME) AS TIMESTAMP) FROM s`;
    for (const anchor of anchors) {
      const times = await sampleTimes(anchor, DAY);
      const hours = listClockBoundaries(zone, anchor, 60);
      const expected = times.map((micros) => {
        const time = toTime(micros, zone);
        const second = time.toPlainDateTime().round({ smallestUnit: "second", roundingMode: "floor" });
        const timestamps = [time.startOfDay(), second.toZonedDateTime(zone)].map(toMicros);
        const hourStart = hours.findLast((start) => start <= micros);
        return [micros, ...Object.values(fields).map((field) => time[field]), hourStart, ...timestamps];
      });
      expect(runQuery(query, zone, times)).toEqual(expected);
    }
  });
});

// biome-ignore format: one case per line
test.each([
  ["RANGE 7 DAYS SLIDE 7 DAYS", "UTC", "2026-01-05T00:00Z", "2026-01-15T00:00Z"],
  ["RANGE 24 HOURS SLIDE 1 DAY", "Europe/Berlin", "2026-03-28T00:00+01:00", "2026-03-30T00:00+02:00"],
  ["RANGE 12 HOURS SLIDE 6 HOURS", "Europe/Berlin", "2026-03-28T23:59+01:00", "2026-03-29T12:00+02:00"],
  ["RANGE 2 HOURS SLIDE 1 HOUR", "America/St_Johns", "2026-11-01T00:10-02:30", "2026-11-01T02:00-03:30"],
  ["RANGE 1 DAY SLIDE 10 MINUTES", "Europe/Berlin", "2026-03-28T12:00+01:00", "2026-03-29T12:10+02:00"],
  ["RANGE 1 DAY", "Europe/Berlin", "2026-10-25T02:10+01:00", "2026-10-26T03:00+01:00"],
  ["RANGE 1 MONTH", "Asia/Tokyo", "2026-01-15T03:00+09:00", "2026-02-15T03:00+09:00"],
  ["RANGE 1 MONTH", "UTC", "2026-01-30T12:00Z", "2026-03-01T00:00Z"],
  ["RANGE 1 MONTH SLIDE 1 MONTH", "UTC", "0001-01-01T00:00Z", "0001-03-01T00:00Z"],
  ["RANGE 1 MONTH SLIDE 1 MONTH", "Asia/Tokyo", "9999-12-31T00:00Z", "+010000-02-01T00:00+09:00"],
])("[%s] in %s expires a tuple of %s at %s", (window, zone, time, expiry) => {
  const rows = runQuery(`DSTREAM (SELECT 1 FROM s[${window}])`, zone, [parseMicros(time)]);
  expect(rows).toEqual([[parseMicros(expiry), 1]]);
});

test.each([
  ["TIMESTAMP '2026-07-01 09:00:00'", "2026-07-01T07:00:00.000Z"],
  ["TIMESTAMP '2026-07-01 09:00:00Z'", "2026-07-01T09:00:00.000Z"],
  ["TIMESTAMP '2026-03-29 02:30:00'", "2026-03-29T01:30:00.000Z"],
  ["TIMESTAMP '0001-01-01 00:00:00'", "0001-01-01T00:00:00.000Z"],
  ["GREATEST(ts, '2026-07-01')", "2026-06-30T22:00:00.000Z"],
  ["DATE '2026-03-29' + INTERVAL 1 DAY", "2026-03-29T22:00:00.000Z"],
  ["DATE '2026-03-29' + INTERVAL 24 HOURS", "2026-03-29T23:00:00.000Z"],
  ["CAST(DATE '2026-10-25' + INTERVAL 1 DAY AS DATE)", "2026-10-26"],
  ["TIMESTAMP '2026-10-26 12:00:00.000001' - INTERVAL 2 DAYS", "2026-10-24T10:00:00.000001Z"],
  ["TIMESTAMP '2026-10-25 02:30:00+01:00' + INTERVAL 0 DAYS", "2026-10-25T01:30:00.000Z"],
  ["DATE_TRUNC('month', DATE '2026-07-09')", "2026-06-30T22:00:00.000Z"],
  ["EXTRACT(HOUR FROM '2026-07-01 09:00:00')", "9"],
  ["EXTRACT(DAY FROM DATE '2026-07-01')", "1"],
  ["EXTRACT(EPOCH FROM ts)", "0"],
  ["CAST('2026-07-01 09:00+09:00' AS TIMESTAMP)", "2026-07-01T00:00:00.000Z"],
  ["CAST('1769850300000' AS TIMESTAMP)", "2026-01-31T09:05:00.000Z"],
  ["CAST(TIMESTAMP '9999-12-31 23:59:59Z' AS DATE)", "9999-12-31"],
  ["CAST(ts AS VARCHAR)", "1970-01-01T00:00:00.000Z"],
  ["NUMBER_TOTIME(1769850300000)", "10:05:00"],
])("in Berlin, %s is %s", (expression, expected) => {
  const query = `SELECT ${expression} FROM s`;
  const [[, value]] = runQuery(query, "Europe/Berlin", [0]);
  expect(formatValue(planQuery(query, "UTC").queries[0].fields[0].type, value)).toBe(expected);
});

test.each([
  ["ts + INTERVAL 1 DAY", "ts + INTERVAL 24 HOURS"],
  ["ts > '2026-01-01 00:00'", "ts > '2026-01-01 00:00Z'"],
])("%s is the same GROUP BY key as %s only in UTC", (item, key) => {
  const query = `SELECT ${item} FROM s[NOW] GROUP BY ${key}`;
  expect(planQuery(query, "UTC").queries).toHaveLength(1);
  expect(() => planQuery(query, "Europe/Berlin")).toThrow("is not grouped");
});

test("the explained plan shows calendar units, and the zone where it matters", () => {
  const explain = (query: string) =>
    explainQuery(toPhysicalPlan(planQuery(query, "Asia/Tokyo")).queries[0] as PhysicalSelectQuery);
  const monthly = explain("RSTREAM[2 weeks] (SELECT EXTRACT(HOUR FROM ts) FROM s[RANGE 3 MONTHS SLIDE 1 month])");
  expect(monthly).toContain("window [RANGE 3 MONTH SLIDE 1 MONTH] in Asia/Tokyo");
  expect(monthly).toContain("EXTRACT(HOUR FROM ts) in Asia/Tokyo");
  expect(monthly).toContain("every 2 WEEK in Asia/Tokyo");
  expect(explain("RSTREAM (SELECT EXTRACT(MINUTE FROM ts) FROM s[RANGE 1 DAY SLIDE 1 HOUR])")).not.toContain("Tokyo");
});

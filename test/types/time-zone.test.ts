import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TIME_ZONE } from "../../src/config/property-types.ts";
import { MAX_EPOCH_MS, MIN_EPOCH_MS } from "../../src/types/temporal/calendar.ts";
import { TimeZone } from "../../src/types/temporal/time-zone.ts";

/** The uncached reference implementation. */
function toEpochMs(zone: string, localMs: number): number {
  const local = Temporal.PlainDateTime.from(new Date(localMs).toISOString().slice(0, -1));
  const earlier = local.toZonedDateTime(zone, { disambiguation: "earlier" });
  return earlier.equals(local.toZonedDateTime(zone, { disambiguation: "later" })) ? earlier.epochMilliseconds : NaN;
}

test.each(["Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Monrovia", "+09:00"])(
  "agrees with Temporal in %s, at the bounds of every gap and overlap and over the full year range",
  async (zone) => {
    const localTimes = await fc.sample(fc.integer({ min: MIN_EPOCH_MS, max: MAX_EPOCH_MS }), { seed: 1, numRuns: 500 });
    let transition = new Temporal.ZonedDateTime(-(10n ** 19n), zone).getTimeZoneTransition("next");
    for (; transition && transition.year < 2040; transition = transition.getTimeZoneTransition("next")) {
      for (const { offsetNanoseconds } of [transition.subtract({ seconds: 1 }), transition]) {
        const localMs = transition.epochMilliseconds + offsetNanoseconds / 1e6;
        localTimes.push(localMs, localMs - 1, localMs + 1);
      }
    }
    const actual = localTimes.map((localMs) => TimeZone.get(zone).toEpochMs(localMs));
    expect(actual).toEqual(localTimes.map((localMs) => toEpochMs(zone, localMs)));
  },
);

test.each([
  ["JST", "2026-07-01T00:00", "2026-06-30T15:00Z"],
  ["SystemV/HST10", "2026-07-01T00:00", "2026-07-01T10:00Z"],
  // Unlike America/New_York, this zone starts daylight saving time on the last Sunday of April.
  ["systemv/est5edt", "2026-04-01T00:00", "2026-04-01T05:00Z"],
  ["SystemV/EST5EDT", "2026-07-01T00:00", "2026-07-01T04:00Z"],
])("accepts the zone %s, which Temporal lacks, and converts %s", (id, local, expected) => {
  const zone = TimeZone.get(TIME_ZONE.parse(id) as string);
  expect(zone.toEpochMs(Date.parse(`${local}Z`))).toBe(Date.parse(expected));
});

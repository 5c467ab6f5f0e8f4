// The proleptic Gregorian calendar, for the years 0001 to 9999.
export const MS_PER_DAY = 86_400_000;
export const MIN_EPOCH_MS = -62_135_596_800_000;
export const MAX_EPOCH_MS = 253_402_300_799_999;
const AVERAGE_MS_PER_MONTH = (365.2425 / 12) * MS_PER_DAY;

/** `firstEpochDay << 5 | dayCount` for each month, or 0 until first use. Temporal is too slow to call per tuple. */
const monthCache = new Int32Array(9999 * 12);

/** Returns the days since the epoch, or NaN if the date does not exist. */
export function toEpochDay(year: number, month: number, day: number): number {
  if (!(year >= 1 && year <= 9999 && month >= 1 && month <= 12 && day >= 1)) return NaN;
  const index = (year - 1) * 12 + month - 1;
  monthCache[index] ||= computeMonthEntry(year, month);
  return day <= (monthCache[index] & 31) ? (monthCache[index] >> 5) + day - 1 : NaN;
}

function computeMonthEntry(year: number, month: number): number {
  const firstDay = new Temporal.PlainDate(year, month, 1).toZonedDateTime("UTC");
  return ((firstDay.epochMilliseconds / MS_PER_DAY) << 5) | firstDay.daysInMonth;
}

/** Returns the months since January 1970. */
export function getEpochMonth(epochMs: number): number {
  const estimate = Math.round(epochMs / AVERAGE_MS_PER_MONTH);
  return getMonthStartMs(estimate) <= epochMs ? estimate : estimate - 1;
}

export function getMonthStartMs(epochMonth: number): number {
  const yearCount = Math.floor(epochMonth / 12);
  // The end of a window may be outside the years that `toEpochDay` covers.
  return toEpochDay(1970 + yearCount, epochMonth - yearCount * 12 + 1, 1) * MS_PER_DAY || Date.UTC(1970, epochMonth);
}

/** A zone's offset can move a time at either end of the years 0001 to 9999 outside them. */
export function clampToCalendar(epochMs: number): number {
  return Math.min(Math.max(epochMs, MIN_EPOCH_MS), MAX_EPOCH_MS);
}

/** Returns the seconds since midnight, or NaN if the time of day does not exist. */
export function toSecondOfDay(hour: number, minute: number, second: number): number {
  return hour < 24 && minute < 60 && second < 60 ? hour * 3600 + minute * 60 + second : NaN;
}

export function formatDate(epochDay: number): string {
  return new Date(epochDay * MS_PER_DAY).toISOString().slice(0, -14);
}

export function formatTimeOfDay(secondOfDay: number): string {
  return new Date(secondOfDay * 1000).toISOString().slice(11, 19);
}

/** Formats as ISO 8601 in UTC, with 3 fraction digits, or with 6 or 9 if `nanoOfMs` requires them. */
export function formatIsoTimestamp(epochMs: number, nanoOfMs: number): string {
  const text = new Date(epochMs).toISOString();
  if (nanoOfMs === 0) return text;
  return `${text.slice(0, -1)}${String(1_000_000 + nanoOfMs).slice(1, nanoOfMs % 1000 === 0 ? 4 : 7)}Z`;
}

import { binarySearch } from "../../common/binary-search.ts";
import { ValueError } from "../value-error.ts";
import { MS_PER_DAY } from "./calendar.ts";

/** The UTC offsets in effect around one day, which are equal unless a transition occurs at `transitionEpochMs`. */
type DayOffsets = Readonly<{ day: number; oldOffsetMs: number; newOffsetMs: number; transitionEpochMs: number }>;

const MAX_CACHED_DAYS = 4096;
/** Sampling every 30 days from 1970 to 2040 finds the offsets of every season. */
const OFFSET_SAMPLES = { count: 850, intervalMs: 30 * MS_PER_DAY };

/**
 * Converts local times, which are wall-clock times counted in milliseconds as if in UTC. The offsets come from Intl,
 * because Temporal lacks its SystemV zones. An Intl call takes microseconds, so they are cached by day.
 */
export class TimeZone {
  static readonly #instances = new Map<string, TimeZone>();
  readonly #offsetsByDay = new Map<number, DayOffsets>();
  #lastOffsets: DayOffsets | undefined;
  #offsetsSince1970: readonly number[] | undefined;
  /** Created on first use, since loading Intl's zone data costs 20 ms and 10 MB, and UTC does not need it. */
  #format: Intl.DateTimeFormat | undefined;

  private constructor(readonly id: string) {}

  static get(id: string): TimeZone {
    return TimeZone.#instances.getOrInsertComputed(id.toLowerCase(), () => new TimeZone(id));
  }

  /** Whether the multiples of `lengthMs` are the same instants in local time as in UTC, from 1970 on. */
  isAlignedWithUtc(lengthMs: number): boolean {
    return this.#getOffsetsSince1970().every((offsetMs) => offsetMs % lengthMs === 0);
  }

  /** Whether the offset has changed since 1970. */
  hasTransitions(): boolean {
    return this.#getOffsetsSince1970().length > 1;
  }

  toLocalMs(epochMs: number): number {
    const { oldOffsetMs, newOffsetMs, transitionEpochMs } = this.getOffsets(epochMs);
    return epochMs + (epochMs < transitionEpochMs ? oldOffsetMs : newOffsetMs);
  }

  /** Like `toLocalMs`, but never decreases: the second pass through an overlap maps to the overlap's end. */
  toMonotonicLocalMs(epochMs: number): number {
    const { oldOffsetMs, newOffsetMs, transitionEpochMs } = this.getOffsets(epochMs);
    if (epochMs < transitionEpochMs) return epochMs + oldOffsetMs;
    return Math.max(epochMs + newOffsetMs, transitionEpochMs + oldOffsetMs);
  }

  /** Returns NaN if `localMs` is in the gap or the overlap at a transition. */
  toEpochMs(localMs: number): number {
    const { oldOffsetMs, newOffsetMs, transitionEpochMs } = this.getOffsets(localMs);
    const existsBefore = localMs - oldOffsetMs < transitionEpochMs;
    const existsAfter = localMs - newOffsetMs >= transitionEpochMs;
    return existsBefore === existsAfter ? NaN : localMs - (existsBefore ? oldOffsetMs : newOffsetMs);
  }

  /** Uses the old offset in a gap or an overlap, like Temporal's "compatible" disambiguation. */
  toCompatibleEpochMs(localMs: number): number {
    const epochMs = this.toEpochMs(localMs);
    return Number.isNaN(epochMs) ? localMs - this.getOffsets(localMs).oldOffsetMs : epochMs;
  }

  /** Returns the first instant whose local time is at least `localMs`. For a gap, that is the transition. */
  toEarliestEpochMs(localMs: number): number {
    const { oldOffsetMs, newOffsetMs, transitionEpochMs } = this.getOffsets(localMs);
    if (localMs - oldOffsetMs < transitionEpochMs) return localMs - oldOffsetMs;
    return Math.max(localMs - newOffsetMs, transitionEpochMs);
  }

  /** Creates the error for a `localMs` for which `toEpochMs` returns NaN. */
  createTransitionError(localMs: number): ValueError {
    const { oldOffsetMs, newOffsetMs } = this.getOffsets(localMs);
    const cause = oldOffsetMs > newOffsetMs ? "is ambiguous: it occurs twice" : "does not exist: it is skipped";
    const time = new Date(localMs).toISOString().slice(0, 19);
    return new ValueError(`In ${this.id}, ${time} ${cause} at a clock change. Add an offset, such as +01:00.`);
  }

  /** Returns the offsets within a day of `timeMs`, which may therefore be an epoch time or a local time. */
  getOffsets(timeMs: number): DayOffsets {
    const day = Math.floor(timeMs / MS_PER_DAY);
    if (this.#lastOffsets?.day !== day) this.#lastOffsets = this.#offsetsByDay.get(day) ?? this.#loadOffsets(day);
    return this.#lastOffsets;
  }

  #loadOffsets(day: number): DayOffsets {
    const [startMs, endMs] = [(day - 1) * MS_PER_DAY, (day + 2) * MS_PER_DAY];
    const [oldOffsetMs, newOffsetMs] = [this.#readOffsetMs(startMs), this.#readOffsetMs(endMs)];
    const spanMs = oldOffsetMs === newOffsetMs ? 0 : endMs - startMs;
    const transitionEpochMs = startMs + binarySearch(0, spanMs, (i) => this.#readOffsetMs(startMs + i) !== oldOffsetMs);
    if (this.#offsetsByDay.size === MAX_CACHED_DAYS) this.#offsetsByDay.clear();
    return this.#offsetsByDay.getOrInsert(day, { day, oldOffsetMs, newOffsetMs, transitionEpochMs });
  }

  #getOffsetsSince1970(): readonly number[] {
    const { count, intervalMs } = OFFSET_SAMPLES;
    this.#offsetsSince1970 ??= [
      ...new Set(Array.from({ length: count }, (_, i) => this.#readOffsetMs(i * intervalMs))),
    ];
    return this.#offsetsSince1970;
  }

  #readOffsetMs(epochMs: number): number {
    if (this.id === "UTC") return 0;
    this.#format ??= new Intl.DateTimeFormat("en-US", { timeZone: this.id, timeZoneName: "longOffset" });
    const match = /GMT([+−-])(\d+):(\d+)(?::(\d+))?/.exec(this.#format.format(epochMs));
    const [, sign, hours = 0, minutes = 0, seconds = 0] = match ?? [];
    return (sign === "+" ? 1000 : -1000) * (+hours * 3600 + +minutes * 60 + +seconds);
  }
}

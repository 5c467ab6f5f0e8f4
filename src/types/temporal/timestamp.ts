import { formatIsoTimestamp } from "./calendar.ts";

/** An immutable point in time, with nanosecond precision. */
export class Timestamp {
  // Not #private, so that deep equality in a function's tests distinguishes two timestamps.
  private readonly millis: number;
  private readonly nanos: number;

  /** `millis` counts from the epoch. `nanosOfSecond`, if present, replaces its fraction of a second. */
  constructor(millis: number, nanosOfSecond?: number) {
    const secondStartMs = Math.floor(millis / 1000) * 1000;
    const nanos = nanosOfSecond ?? Math.floor(millis - secondStartMs) * 1e6;
    if (!(Math.abs(millis) <= 8.64e15 && Number.isInteger(nanos) && nanos >= 0 && nanos < 1e9)) {
      throw new RangeError(
        `Invalid Timestamp(${millis}, ${nanosOfSecond}). Pass epoch milliseconds, and optionally 0 to 999999999 nanoseconds.`,
      );
    }
    this.millis = secondStartMs + Math.floor(nanos / 1e6);
    this.nanos = nanos;
    Object.freeze(this);
  }

  /** Returns the milliseconds since the epoch, rounded down. */
  getTime(): number {
    return this.millis;
  }

  /** Returns the nanoseconds within the second. */
  getNanos(): number {
    return this.nanos;
  }

  /** Formats in UTC, with 3 fraction digits, or with 6 or 9 if the value requires them. */
  toISOString(): string {
    return formatIsoTimestamp(this.millis, this.nanos % 1e6);
  }

  toJSON(): string {
    return this.toISOString();
  }

  toString(): string {
    return this.toISOString();
  }

  valueOf(): number {
    return this.millis;
  }
}

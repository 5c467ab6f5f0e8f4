import type { Micros, Value } from "../../types/value.ts";
import { type Fraction, parseInteger } from "../numeric/fraction.ts";

/**
 * The state of one aggregate for all groups of a query, which are numbered from 0. It uses arrays indexed by group,
 * since an object per group would take several times the memory. Its arguments are never NULL.
 */
export interface Accumulator {
  /** Creates the next group. */
  initGroup(group: number): void;
  /**
   * `y` is the second argument. A function that has an `orderColumnCount` gets the tuple's arrival number instead, and
   * its own `time` (see WindowNode).
   */
  add(group: number, x: Value, y: Value, time: Micros): void;
  /** The result depends only on the current values of `group`, not on values that were added and removed. */
  getResult(group: number): Value;
}

/** For input with retractions. A group whose values were all removed equals a new group. */
export interface RetractableAccumulator extends Accumulator {
  remove(group: number, x: Value, y: Value, time: Micros): void;
}

/**
 * For append-only input, whose rows are not retained. `initGroup` also resets an existing group.
 * The values that `save` writes are in checkpoints. Each class documents its "Stored format".
 */
export interface SerializableAccumulator extends Accumulator {
  save(group: number, write: ValueWriter): void;
  /** `group` must be empty. `version1Time` is the time of the state's last instant, if the state has version 1. */
  load(group: number, read: ValueReader, version1Time?: Micros): void;
}

export type ValueWriter = (value: Value) => void;
export type ValueReader = () => Value;

/** Stored format of a list: its length, then its values. */
export function writeList(write: ValueWriter, values: readonly Value[]): void {
  write(values.length);
  for (const value of values) write(value);
}

export function readList(read: ValueReader): Value[] {
  return Array.from({ length: read() as number }, () => read());
}

/** Stored format of a fraction: the numerator, then the denominator, each as a string of decimal digits. */
export function writeFraction(write: ValueWriter, { numerator, denominator }: Fraction): void {
  write(String(numerator));
  write(String(denominator));
}

export function readFraction(read: ValueReader): Fraction {
  return { numerator: parseInteger(read() as string), denominator: parseInteger(read() as string) };
}

// The public types for authors of external functions.
import type { Decimal } from "../types/decimal.ts";
import type { Timestamp } from "../types/temporal/timestamp.ts";

/** A CQL value in a function's arguments or result. `Date` occurs only in results, and `null` only in arguments. */
export type TupleValue = number | bigint | string | boolean | Decimal | Timestamp | Date | null;

/** A tuple's values, in column order. */
export type Tuple = TupleValue[];

/** An external function. `Inputs` has an array of tuples for each stream that it reads. */
export interface StreamFunction<Inputs extends Tuple[][] = Tuple[][], Output extends Tuple = Tuple> {
  /** The data to restore after a restart, or `null` for none. Without this property, the fields are restored. */
  state?: unknown;
  /** Runs before an instance's first call, with `state` already restored. */
  initialize?(): void | Promise<void>;
  /** Receives the tuples of the instant at time `ts`, and returns the tuples to output at that instant. */
  executeStreamFunc(inputs: Inputs, ts: Timestamp): Output[] | Promise<Output[]>;
  /** Runs when the group is stopped or deleted. */
  terminate?(): void | Promise<void>;
}

/** The default export of a function's file. Its constructor receives the constants of the call. */
export type FunctionClass = new (...constants: unknown[]) => StreamFunction;

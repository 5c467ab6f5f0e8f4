import type { SqlType, Value } from "../types/value.ts";

/** A type-checked expression, as plain data that is independent of its source text. */
export type Expression = ColumnExpression | LiteralExpression | CallExpression;

type Node<Kind extends string, Fields> = Readonly<{ kind: Kind; type: SqlType; nullable: boolean } & Fields>;
export type ColumnExpression = Node<"column", { index: number }>;
/** `isLocalTime` occurs only until the binder applies the time zone: on a TIMESTAMP without an offset, or an INTERVAL of days. */
export type LiteralExpression = Node<"literal", { value: Value; isLocalTime?: true }>;

/**
 * An operator, cast or function: `name` is a key of SCALAR_FUNCTIONS. "AND" has two or more arguments.
 * The arguments of "=" are coerced to one type kind, so equal values other than NaN are `===`.
 */
export interface CallExpression extends Node<"call", { name: string }> {
  readonly args: readonly Expression[];
  /** The zone of local times. Absent if UTC gives the same results. */
  readonly timeZone?: string;
}

export interface AggregateCall {
  /** A key of AGGREGATE_FUNCTIONS. Stored format: it labels grouping state in checkpoints. */
  readonly name: string;
  /** Empty for COUNT(*). The second argument of PERCENTILE is a DOUBLE literal from 0 to 1. */
  readonly args: readonly Expression[];
  readonly distinct: boolean;
  readonly type: SqlType;
}

export function createLiteral(type: SqlType, value: Value): LiteralExpression {
  return { kind: "literal", type, nullable: value === null, value };
}

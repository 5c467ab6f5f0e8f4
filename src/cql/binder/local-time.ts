// Expressions are bound as if in UTC. This pass then applies the group's time zone to those that depend on it.
import { localToTimestamp } from "../../expressions/conversions.ts";
import { createLiteral, type Expression } from "../../expressions/expression.ts";
import { getScalarFunction } from "../../expressions/scalar/registry.ts";
import { getTypeKind } from "../../types/sql-types.ts";
import type { TimeZone } from "../../types/temporal/time-zone.ts";

export function localizeExpression<T extends Expression | undefined>(expression: T, zone: TimeZone): T {
  if (expression?.kind === "literal" && expression.isLocalTime) {
    const { type, value } = expression;
    return createLiteral(type, getTypeKind(type) === "timestamp" ? localToTimestamp(value, zone) : value) as T;
  }
  if (expression?.kind !== "call") return expression;
  const args = expression.args.map((arg) => localizeExpression(arg, zone));
  const usesZone = getScalarFunction(expression.name).usesTimeZone?.(expression, zone);
  return { ...expression, args, ...(usesZone && { timeZone: zone.id }) };
}

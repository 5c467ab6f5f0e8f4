// Formats expressions as CQL, for explained plans.
import { formatValue, getTypeKind } from "../types/sql-types.ts";
import type { SqlType, Value } from "../types/value.ts";
import type { Expression } from "./expression.ts";
import { getScalarFunction } from "./scalar/registry.ts";

export function formatExpression(expression: Expression, columnNames: readonly string[]): string {
  if (expression.kind === "column") return columnNames[expression.index];
  if (expression.kind === "literal") return formatLiteral(expression.type, expression.value);
  const { formatCall, isOperator } = getScalarFunction(expression.name);
  const args = expression.args.map((arg) => {
    const text = formatExpression(arg, columnNames);
    return isOperator && arg.kind === "call" && getScalarFunction(arg.name).isOperator ? `(${text})` : text;
  });
  const text = formatCall?.(args, expression) ?? `${expression.name}(${args.join(", ")})`;
  return expression.timeZone ? `${text} in ${expression.timeZone}` : text;
}

export function formatLiteral(type: SqlType, value: Value): string {
  if (value === null) return "NULL";
  const [kind, text] = [getTypeKind(type), formatValue(type, value)];
  if (kind === "integer") return text;
  if (kind === "float") return /^-?\d+$/.test(text) ? `${text}.0` : text;
  if (kind === "decimal") return `${text}D`;
  if (kind === "boolean") return text.toUpperCase();
  return kind === "text" ? `'${text.replaceAll("'", "''")}'` : `${type.name} '${text}'`;
}

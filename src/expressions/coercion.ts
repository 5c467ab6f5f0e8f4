// Implicit type coercion. Incompatible types throw a ValueError.
import { formatValue, getTypeKind, parseValue } from "../types/sql-types.ts";
import { getResolutionNanos } from "../types/temporal/temporal-types.ts";
import { formatType, type TypeKind } from "../types/type-definition.ts";
import type { SqlType } from "../types/value.ts";
import { ValueError } from "../types/value-error.ts";
import {
  createComparisonConverter,
  createConverter,
  createTimestampTextParser,
  isSmallInteger,
  isWidening,
} from "./conversions.ts";
import { createLiteral, type Expression, type LiteralExpression } from "./expression.ts";

export const INT: SqlType = { name: "INT" };
export const BIGINT: SqlType = { name: "BIGINT" };
export const DOUBLE: SqlType = { name: "DOUBLE" };
export const DECIMAL: SqlType = { name: "DECIMAL" };
export const VARCHAR: SqlType = { name: "VARCHAR" };
export const BOOLEAN: SqlType = { name: "BOOLEAN" };
export const TIMESTAMP: SqlType = { name: "TIMESTAMP" };
export const DATE: SqlType = { name: "DATE" };
export const TIME: SqlType = { name: "TIME" };

// These two differ from VARCHAR and INT only by object identity, and only during binding.
/** The type of the NULL literal, which coerces to any type. */
export const NULL_TYPE: SqlType = { name: "VARCHAR" };
/** The 1 or 0 that Hitachi's predicate functions return, which also coerces to BOOLEAN. */
export const INT_BOOLEAN: SqlType = { name: "INT" };

/** One type of each numeric kind. */
export const NUMERIC_TYPES = [INT, DOUBLE, DECIMAL];

export const isNumeric = (type: SqlType): boolean => ["integer", "float", "decimal"].includes(getTypeKind(type));
const isStringLiteral = ({ kind, type }: Expression): boolean => kind === "literal" && getTypeKind(type) === "text";

/** Whether `expression` can be used as a value of `kind` without an explicit CAST. */
export function isCoercible(expression: Expression, kind: TypeKind): boolean {
  if (expression.type === NULL_TYPE || getTypeKind(expression.type) === kind) return true;
  if (kind === "boolean") return expression.type === INT_BOOLEAN;
  return ["timestamp", "date", "time"].includes(kind) && isStringLiteral(expression);
}

/** Converts `expression` to `type`, unless it already has the same kind. */
export function coerce(expression: Expression, type: SqlType): Expression {
  if (expression.type === NULL_TYPE) return createLiteral(type, null);
  if (getTypeKind(expression.type) === getTypeKind(type)) return expression;
  if (expression.kind !== "literal") return createConversionCall("CAST", expression, type);
  const { value } = expression;
  if (value === null) return createLiteral(type, null);
  if (getTypeKind(type) === "timestamp") return parseLiteral(type, formatValue(expression.type, value));
  return createLiteral(type, createConverter(expression.type, type)(value));
}

export function parseLiteral(type: SqlType, text: string): LiteralExpression {
  if (getTypeKind(type) !== "timestamp") return createLiteral(type, parseValue(type, text));
  const { value, isLocalTime } = createTimestampTextParser(type)(text);
  return { ...createLiteral(type, value), ...(isLocalTime && { isLocalTime }) };
}

function createConversionCall(name: string, arg: Expression, type: SqlType): Expression {
  return { kind: "call", name, args: [arg], type, nullable: arg.nullable };
}

/** Returns the type that can represent the values of all `expressions`. */
export function getCommonType(expressions: readonly Expression[]): SqlType {
  const typed = expressions.filter(({ type }) => type !== NULL_TYPE);
  if (typed.every(({ type }) => type === typed[0].type)) return typed[0]?.type ?? NULL_TYPE;
  // A string literal and an INT_BOOLEAN adopt the kind of the other expressions.
  const reference = typed.find((arg) => !isStringLiteral(arg) && arg.type !== INT_BOOLEAN) ?? typed[0];
  const kind = getTypeKind(reference.type);
  const mismatch = typed.find((arg) => !isCoercible(arg, kind) && !(isNumeric(arg.type) && isNumeric(reference.type)));
  if (mismatch) {
    const names = typed.filter((arg) => arg === reference || arg === mismatch).map(({ type }) => formatType(type));
    throw new ValueError(`${names[0]} and ${names[1]} are incompatible. Convert one of them with CAST(x AS type).`);
  }
  const types = typed.map(({ type }) => type).filter((type) => getTypeKind(type) === kind || isNumeric(reference.type));
  return types.reduce(getWiderType);
}

function getWiderType(a: SqlType, b: SqlType): SqlType {
  if (a.name === b.name && a.size === b.size && a.scale === b.scale) return a === INT_BOOLEAN ? b : a;
  const kinds = [getTypeKind(a), getTypeKind(b)];
  if (kinds.includes("decimal")) return DECIMAL;
  if (kinds.includes("float")) return DOUBLE;
  if (kinds.includes("integer")) return isWidening(a, b) ? b : a;
  if (kinds.includes("timestamp")) return getResolutionNanos(a) < getResolutionNanos(b) ? a : b;
  return a.size && b.size ? { name: "VARCHAR", size: Math.max(a.size, b.size) } : VARCHAR;
}

/** Coerces `expressions` to one kind, in which they compare exactly. */
export function coerceForComparison(expressions: readonly Expression[]): Expression[] {
  const commonType = getCommonType(expressions);
  const type: SqlType = getTypeKind(commonType) === "timestamp" ? { name: "TIMESTAMP", size: 9 } : commonType;
  return expressions.map((arg) => {
    const isCastExact = isSmallInteger(arg.type) || getTypeKind(arg.type) === getTypeKind(type);
    if (isCastExact || !isNumeric(arg.type)) return coerce(arg, type);
    if (arg.kind !== "literal" || arg.value === null) return createConversionCall("COMPARABLE", arg, type);
    return createLiteral(type, createComparisonConverter(arg.type, type)(arg.value));
  });
}

export function coerceToCondition(expression: Expression): Expression {
  if (isCoercible(expression, "boolean")) return coerce(expression, BOOLEAN);
  throw new ValueError(`A condition must be BOOLEAN, but is ${formatType(expression.type)}. Use a comparison: x > 0.`);
}

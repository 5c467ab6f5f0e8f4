import { BIGINT, BOOLEAN, DECIMAL, DOUBLE, INT, NULL_TYPE, parseLiteral, VARCHAR } from "../../expressions/coercion.ts";
import { createLiteral, type LiteralExpression } from "../../expressions/expression.ts";
import { normalizeDecimalText } from "../../types/number-text.ts";
import { parseType, parseValue } from "../../types/sql-types.ts";
import type { Micros, SqlType } from "../../types/value.ts";
import { CqlError, runAtOffset } from "../cql-error.ts";
import { UNIT_MICROS } from "../duration.ts";
import { CQL_LIMITS } from "../limits.ts";
import type * as ast from "../parser/ast.ts";

const KEYWORD_LITERALS = new Map([
  ["NULL", createLiteral(NULL_TYPE, null)],
  ["TRUE", createLiteral(BOOLEAN, true)],
  ["FALSE", createLiteral(BOOLEAN, false)],
]);

/** Returns undefined if `node` is not a literal. */
export function tryBindLiteral(node: ast.Expression): LiteralExpression | undefined {
  if (node.kind === "null") return KEYWORD_LITERALS.get("NULL");
  if (node.kind === "number") return runAtOffset(node.offset, () => parseNumber(node.text));
  if (node.kind === "string") {
    const type = node.type ? bindType(node.type) : VARCHAR;
    return runAtOffset(node.offset, () => parseLiteral(type, node.text.toWellFormed()));
  }
  const isBareWord = node.kind === "column" && !node.qualifier && !node.name.isQuoted;
  return isBareWord ? KEYWORD_LITERALS.get(node.name.text.toUpperCase()) : undefined;
}

function parseNumber(text: string): LiteralExpression {
  if (/d$/i.test(text)) return createLiteral(DECIMAL, normalizeDecimalText(text.slice(0, -1)));
  if (/l$/i.test(text)) return createLiteral(BIGINT, parseValue(BIGINT, text.slice(0, -1)));
  if (/[.e]/i.test(text)) return createLiteral(DOUBLE, parseValue(DOUBLE, text));
  const value = parseValue(BIGINT, text);
  return createLiteral(typeof value === "number" && (value | 0) === value ? INT : BIGINT, value);
}

export function bindType({ text, offset }: ast.Token): SqlType {
  return runAtOffset(offset, () => parseType(text));
}

const parseInteger = (text: string): number => (/^[+-]?\d+l?$/i.test(text) ? Number.parseInt(text, 10) : NaN);

export function parsePositiveInteger({ text, offset }: ast.Token, keyword: string): number {
  const value = parseInteger(text);
  if (value > 0 && Number.isSafeInteger(value)) return value;
  throw new CqlError(offset, `${keyword} must be an integer from 1 to 2^53 - 1, but is ${text}.`);
}

/** Binds the duration of an INTERVAL, which may be zero or negative. */
export function bindInterval({ amount, unit }: ast.Duration): Micros {
  const micros = parseInteger(amount.text) * UNIT_MICROS[unit];
  const maxDays = CQL_LIMITS.durationDays;
  if (Math.abs(micros) <= maxDays * UNIT_MICROS.DAY) return micros + 0;
  const requirement = Number.isNaN(micros) ? "an integer, such as 1500 MILLISECOND" : `at most ${maxDays} days`;
  throw new CqlError(amount.offset, `The duration ${amount.text} ${unit} must be ${requirement}.`);
}

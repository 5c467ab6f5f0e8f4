import { CodeBuilder } from "../common/code-builder.ts";
import { TimeZone } from "../types/temporal/time-zone.ts";
import type { Value } from "../types/value.ts";
import { collectColumns } from "./column-references.ts";
import type { Expression } from "./expression.ts";
import { generateNullGuard, type Operand } from "./scalar/codegen.ts";
import { getScalarFunction } from "./scalar/registry.ts";

/** JavaScript's parser overflows its stack on deep nesting, so a call at this depth becomes a separate function. */
const MAX_INLINE_DEPTH = 50;

/**
 * Returns a JavaScript expression that evaluates to a Value or throws EVALUATION_FAILED, and that needs no parentheses
 * as an operand. `readColumn` returns the code that reads the column at `index`.
 */
export function compileExpression(
  expression: Expression,
  readColumn: (index: number) => string,
  builder: CodeBuilder,
  depth = 0,
): string {
  if (expression.kind === "column") return readColumn(expression.index);
  if (expression.kind === "literal") return compileLiteral(expression.value, builder);
  if (depth === MAX_INLINE_DEPTH) {
    const innerBuilder = new CodeBuilder();
    const body = compileExpression(expression, (index) => `row[${index}]`, innerBuilder);
    const cells = Array.from(collectColumns([expression]), (index) => `${index}: ${readColumn(index)}`);
    return `${builder.addConstant(innerBuilder.build(`return (row) => ${body}`))}({ ${cells.join(", ")} })`;
  }
  const { generateCode, handlesNull } = getScalarFunction(expression.name);
  const args = expression.args.map((arg) => ({ ...arg, code: compileExpression(arg, readColumn, builder, depth + 1) }));
  const zone = expression.timeZone === undefined ? undefined : TimeZone.get(expression.timeZone);
  const generateBody = (operands: readonly Operand[]): string => generateCode(operands, builder, expression.type, zone);
  return handlesNull ? `(${generateBody(args)})` : generateNullGuard(args, builder, generateBody);
}

function compileLiteral(value: Value, builder: CodeBuilder): string {
  if (value === null || typeof value === "boolean") return String(value);
  if (typeof value !== "number" || !Number.isFinite(value)) return builder.addConstant(value);
  return value < 0 ? `(${value})` : String(value);
}

/** Whether `expression` can throw. If so, an optimizer must not evaluate it on rows that the query would not. */
export function canThrow(expression: Expression): boolean {
  if (expression.kind !== "call") return false;
  return getScalarFunction(expression.name).canThrow?.(expression) === true || expression.args.some(canThrow);
}

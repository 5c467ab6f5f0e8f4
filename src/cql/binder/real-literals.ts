import { createLiteral, type Expression } from "../../expressions/expression.ts";

const COMPARISON_NAMES = new Set(["=", "<>", "<", "<=", ">", ">=", "BETWEEN", "IN", "NULLIF", "CASE OF"]);

/**
 * Rounds the literals that `expression` compares with a REAL, as ingest rounds that REAL's values.
 * Otherwise the reading 80.3, stored as 80.30000305…, would satisfy `r > 80.3` and not `r = 80.3`.
 */
export function roundComparedLiterals(expression: Expression): Expression {
  if (expression.kind !== "call") return expression;
  const { name } = expression;
  const args = expression.args.map(roundComparedLiterals);
  // The arguments of CASE OF are the operand, pairs of WHEN and THEN, and ELSE.
  const isCompared = (index: number): boolean =>
    name !== "CASE OF" || index === 0 || (index % 2 === 1 && index < args.length - 1);
  const variables = COMPARISON_NAMES.has(name) ? args.filter((arg, i) => isCompared(i) && arg.kind !== "literal") : [];
  if (variables.length === 0 || variables.some(({ type }) => type.name !== "REAL")) return { ...expression, args };
  const roundLiteral = (arg: Expression, index: number): Expression => {
    if (!isCompared(index) || arg.kind !== "literal" || arg.type.name !== "DOUBLE" || arg.value === null) return arg;
    const rounded = Math.fround(Number(arg.value));
    // A literal outside the range of REAL must not become equal to zero or to an infinity.
    return rounded === 0 || !Number.isFinite(rounded) ? arg : createLiteral(variables[0].type, rounded);
  };
  return { ...expression, args: args.map(roundLiteral) };
}

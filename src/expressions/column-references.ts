import type { Expression } from "./expression.ts";

/** Returns the indexes of the columns that `expressions` read. */
export function collectColumns(expressions: readonly (Expression | undefined)[]): Set<number> {
  const indexes = new Set<number>();
  const visitNode = (node: Expression | undefined): void => {
    if (node?.kind === "column") indexes.add(node.index);
    else if (node?.kind === "call") node.args.forEach(visitNode);
  };
  expressions.forEach(visitNode);
  return indexes;
}

export function mapColumns(expression: Expression, mapIndex: (index: number) => number): Expression {
  if (expression.kind === "literal") return expression;
  if (expression.kind === "column") return { ...expression, index: mapIndex(expression.index) };
  return { ...expression, args: expression.args.map((arg) => mapColumns(arg, mapIndex)) };
}

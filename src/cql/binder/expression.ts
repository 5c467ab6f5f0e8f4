// Binds an expression of the syntax tree: resolves its names and checks its types.
import { assertUnreachable } from "../../common/errors.ts";
import { AGGREGATE_FUNCTIONS } from "../../expressions/aggregate/registry.ts";
import { BIGINT, coerceToCondition } from "../../expressions/coercion.ts";
import { createLiteral, type Expression } from "../../expressions/expression.ts";
import { createChain } from "../../expressions/scalar/operator-chain.ts";
import { createCall } from "../../expressions/scalar/registry.ts";
import { CqlError, runAtOffset } from "../cql-error.ts";
import { CQL_LIMITS, checkLimit } from "../limits.ts";
import type * as ast from "../parser/ast.ts";
import { resolveFunctionName } from "./function-names.ts";
import { bindInterval, bindType, tryBindLiteral } from "./literals.ts";
import type { Scope } from "./scope.ts";

/** Defines how one clause binds column references and aggregates. `depth` is the number of operators above `node`. */
export interface BindContext {
  bindColumn(node: ast.ColumnReference, depth: number): Expression;
  bindAggregate(name: string, node: ast.FunctionCall, depth: number): Expression;
}

/** Creates the context of a clause that is evaluated on single rows, and so rejects aggregates. */
export function createRowContext(scope: Scope, clauseName: string): BindContext {
  return {
    bindColumn(node) {
      const literal = tryBindLiteral(node);
      return literal && scope.findColumns(node).length === 0 ? literal : scope.resolveColumn(node);
    },
    bindAggregate(name, { offset }) {
      const remedy = clauseName === "WHERE" ? "Move the condition to HAVING." : "Compute it in an earlier query.";
      throw new CqlError(offset, `The aggregate ${name} is not allowed in ${clauseName}. ${remedy}`);
    },
  };
}

export function bindCondition(node: ast.Expression, context: BindContext): Expression {
  return runAtOffset(node.offset, () => coerceToCondition(bindExpression(node, context)));
}

export function bindExpression(node: ast.Expression, context: BindContext, depth = 0): Expression {
  const { offset } = node;
  checkLimit("treeDepth", depth, offset);
  const bindOperand = (operand: ast.Expression): Expression => bindExpression(operand, context, depth + 1);
  switch (node.kind) {
    case "null":
    case "number":
    case "string":
      return tryBindLiteral(node) as Expression;
    case "column":
      return context.bindColumn(node, depth);
    case "interval":
      throw new CqlError(offset, "Add an INTERVAL to a timestamp, or subtract it from one: ts - INTERVAL 5 MINUTE.");
    case "cast":
      return runAtOffset(offset, () => createCall(node.name, [bindOperand(node.value)], bindType(node.type)));
    case "operator":
      return bindCall(node.name, node.args.map(bindOperand), offset);
    case "chain":
      return bindChain(node, context, depth);
    case "function": {
      const name = resolveFunctionName(node.name);
      if (AGGREGATE_FUNCTIONS.has(name)) return context.bindAggregate(name, node, depth);
      if (node.args && !node.distinct) return bindCall(name, node.args.map(bindOperand), offset);
      throw new CqlError(offset, `${name} is not an aggregate, so it does not accept * or DISTINCT. Pass only values.`);
    }
    default:
      return assertUnreachable(node);
  }
}

function bindCall(name: string, args: readonly Expression[], offset: number): Expression {
  return runAtOffset(offset, () => createCall(name, args));
}

function bindChain({ first, steps }: ast.OperatorChain, context: BindContext, depth: number): Expression {
  if (first.kind === "interval" && steps[0].operator === "+" && steps[0].right.kind !== "interval") {
    return bindChain({ first: steps[0].right, steps: steps.with(0, { ...steps[0], right: first }) }, context, depth);
  }
  const isFlat = steps.length > CQL_LIMITS.maxNestedChainLength;
  const getOperandDepth = (stepIndex: number): number => depth + (isFlat ? 1 : steps.length - stepIndex);
  const bindStep = (left: Expression, { operator, right, offset }: ast.ChainStep, index: number): Expression => {
    if (right.kind !== "interval" || (operator !== "+" && operator !== "-")) {
      return bindCall(operator, [left, bindExpression(right, context, getOperandDepth(index))], offset);
    }
    const micros = bindInterval(right.duration);
    const length = createLiteral(BIGINT, operator === "+" ? micros : 0 - micros);
    const isLocalTime = right.duration.unit === "DAY" && micros !== 0;
    return bindCall("+ INTERVAL", [left, isLocalTime ? { ...length, isLocalTime } : length], offset);
  };
  const firstOperand = bindExpression(first, context, getOperandDepth(0));
  return isFlat ? createChain(firstOperand, steps, bindStep) : steps.reduce(bindStep, firstOperand);
}

import type { Expression } from "../expressions/expression.ts";
import { getScalarFunction } from "../expressions/scalar/registry.ts";
import { getTypeKind } from "../types/sql-types.ts";
import type { Field } from "../types/value.ts";
import type { PhysicalNode } from "./physical-plan.ts";

/**
 * Lets a stream query that only filters and projects process column batches with the output `fields`. Every expression
 * must have bounded time and memory cost, because a batch cannot attribute a timeout or an overflow to one tuple.
 */
export function vectorizeNodes(nodes: readonly PhysicalNode[], fields: readonly Field[]): readonly PhysicalNode[] {
  const [scan, node] = nodes;
  if (nodes.length !== 2 || node.kind !== "filterProject") return nodes;
  const computed = node.projection.filter((item) => item.kind !== "range");
  if (computed.some(isText) || ![...node.conditions, ...computed].every(hasBoundedCost)) return nodes;
  return [scan, Object.freeze({ ...node, batchFields: fields })];
}

function isText({ type }: Expression): boolean {
  return getTypeKind(type) === "text";
}

function hasBoundedCost(expression: Expression): boolean {
  if (expression.kind !== "call") return true;
  const { name, args } = expression;
  return !isText(expression) && !getScalarFunction(name).hasUnboundedCost && args.every(hasBoundedCost);
}

import type { PhysicalQuery } from "../../planner/physical-plan.ts";
import type { Micros } from "../../types/value.ts";
import type { QueryExecutor, QueryInput } from "../executors/query-executor.ts";
import type { OutputCollector } from "./output-collector.ts";

/** A query in the query graph: its executor, and the output that is not yet sent to the server. */
export interface QueryNode {
  readonly index: number;
  /** Case-folded, unlike `plan.name`. */
  readonly name: string;
  readonly plan: PhysicalQuery;
  readonly executor: QueryExecutor;
  readonly inputs: readonly QueryInput[];
  /** Undefined for a relation query, whose changes are not stored. */
  readonly collector: OutputCollector | undefined;
  /** As of the last completed instant. The executor's own count would include the effects of a failed instant. */
  stateRowCount: number;
  /** The time to which silence has advanced the query. It is stepped at that time until its time domain passes it. */
  leadTime: Micros;
}

/** Stores the rows of the node's last step. */
export function collectOutput({ executor, collector }: QueryNode): void {
  const { output } = executor;
  if (output.rowCount > 0) collector?.addRows(executor.outputTime, output, executor.callNumber, executor.retypedCells);
}

/** Returns the `nodes` that satisfy `isSelected`, and copies of their upstream nodes whose output is not stored. */
export function selectNodes(nodes: readonly QueryNode[], isSelected: (node: QueryNode) => boolean): QueryNode[] {
  const requiredInputs = new Set<QueryInput>();
  const selected: QueryNode[] = [];
  for (const node of nodes.toReversed()) {
    if (isSelected(node)) selected.push(node);
    else if (requiredInputs.has(node.executor)) selected.push({ ...node, collector: undefined });
    else continue;
    for (const input of node.inputs) requiredInputs.add(input);
  }
  return selected.reverse();
}

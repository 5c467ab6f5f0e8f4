// Follows the rows of a SELECT query's plan nodes back to the query's inputs.
import type { OperatorId, PhysicalNode } from "../../planner/physical-plan.ts";
import type { Changelog, Operator } from "../operators/operator.ts";
import type { InputRows, QueryInput } from "./query-executor.ts";

export class RowLineage {
  readonly #nodes: ReadonlyMap<OperatorId, PhysicalNode>;

  /** `changelogs` has each node's operator, or for a scan, the input that it reads. */
  constructor(
    nodes: readonly PhysicalNode[],
    private readonly changelogs: ReadonlyMap<OperatorId, Changelog>,
  ) {
    this.#nodes = new Map(nodes.map((node) => [node.id, node]));
  }

  /** Returns the inputs whose tuples reach node `id` as its left input, or through either side of a UNION ALL. */
  findSourceInputs(id: OperatorId): QueryInput[] {
    let node = this.#getNode(id);
    while (node.kind !== "scan" && node.kind !== "unionAll") node = this.#getNode(node.inputIds[0]);
    if (node.kind === "scan") return [this.changelogs.get(node.id) as QueryInput];
    return node.inputIds.flatMap((inputId) => this.findSourceInputs(inputId));
  }

  /** `rows` are in the output of node `id`. Returns undefined if an operator on the path has no `traceRows`. */
  traceRows(id: OperatorId, rows: readonly number[]): InputRows[] | undefined {
    if (rows.length === 0) return [];
    const { kind, inputIds } = this.#getNode(id);
    const changelog = this.changelogs.get(id);
    if (kind === "scan") return [{ input: changelog as QueryInput, rows }];
    const traces = (changelog as Operator)
      .traceRows?.(rows)
      .map((inputRows, i) => this.traceRows(inputIds[i], inputRows));
    return traces?.every((trace) => trace !== undefined) ? traces.flat() : undefined;
  }

  #getNode(id: OperatorId): PhysicalNode {
    return this.#nodes.get(id) as PhysicalNode;
  }
}

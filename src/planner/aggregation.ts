import type { LogicalGrouping } from "../cql/logical-plan.ts";
import { collectColumns } from "../expressions/column-references.ts";
import type { OperatorId } from "./physical-plan.ts";
import { findPositions, isOrderColumn, type PlanBuilder, resolveColumns, type Subplan } from "./plan-builder.ts";
import { splitConjuncts } from "./pushdown.ts";
import type { Source } from "./sources.ts";
import { getWindowId } from "./windows.ts";

/** With a `fusedSource`, `subplan` is that source's stream, and the aggregate implements its window too. */
export function planAggregation(
  builder: PlanBuilder,
  id: OperatorId,
  subplan: Subplan,
  { keys, aggregates, having, emitsRowWhenEmpty }: LogicalGrouping,
  fusedSource: Source | undefined,
): Subplan {
  const { retractionMode } = subplan;
  const allArguments = aggregates.flatMap(({ args }) => args);
  const argumentColumns = collectColumns(allArguments);
  const [input, keyColumns] = builder.prepareKeys(subplan, keys, (column) => argumentColumns.has(column), false);
  const resolvedArguments = resolveColumns(allArguments, input.columns);
  const columns = [...keys, ...aggregates].map((_, i) => i);
  let node = builder.addNode({
    kind: "aggregate",
    id: fusedSource ? getWindowId(fusedSource.number) : id,
    inputIds: [input.node.id],
    keyColumns,
    aggregates: aggregates.map((call) => ({ ...call, args: resolvedArguments.splice(0, call.args.length) })),
    retractionMode,
    orderColumns: findPositions(input.columns, isOrderColumn),
    fusedWindow: fusedSource?.window,
    isEnumerable: true,
    stateSchema: fusedSource && { form: "groups", names: aggregates.map(({ name }) => name), version: 2 },
    uniqueKey: fusedSource?.window?.kind === "range" ? undefined : columns.slice(0, keys.length),
  });
  if (emitsRowWhenEmpty) {
    const row = aggregates.map(({ name }) => (name === "COUNT" ? 0 : null));
    node = builder.addNode({ kind: "defaultRow", id: `${id}/default`, inputIds: [node.id], row, isEnumerable: true });
  }
  return { node, columns, retractionMode: "anyOrder", conditions: splitConjuncts(having) };
}

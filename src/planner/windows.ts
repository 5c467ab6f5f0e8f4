// Chooses how the window of each source is implemented.
import { foldName } from "../common/identifiers.ts";
import { isTumbling } from "../cql/duration.ts";
import type { WindowSpec } from "../cql/logical-plan.ts";
import type { Expression } from "../expressions/expression.ts";
import type { OperatorId, WindowNode } from "./physical-plan.ts";
import { ORDER_COLUMNS, type PlanBuilder, resolveColumns, type Subplan } from "./plan-builder.ts";
import { canPushBelowWindow } from "./pushdown.ts";
import { getPartitionColumns, planScan, type Source } from "./sources.ts";

/** Every implementation of a source's window has this id, so that one can restore the state that another saved. */
export function getWindowId(sourceNumber: number): OperatorId {
  return `window:${sourceNumber}`;
}

/** No tuple expires individually from an UNBOUNDED or tumbling window, so an aggregate can keep groups instead. */
export function canFuseWithAggregate(window: WindowSpec | undefined): boolean {
  return window?.kind === "unbounded" || isTumbling(window);
}

/** Plans the relation that `source` denotes. `conditions` refer to that source only. */
export function planSourceRelation(
  builder: PlanBuilder,
  source: Source,
  conditions: readonly Expression[],
  topN?: WindowNode["topN"],
): Subplan {
  const { window, fields, orderColumnCount } = source;
  if (!window) return planScan(builder, source, conditions);

  // Saved state has the columns in name order, so that it does not depend on the order of the stream's fields.
  const namedFields = source.requiredColumns
    .map((field) => ({ field, name: foldName(fields[field].name) }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const positions = namedFields.map(({ field }) => field);
  const { pushed = [], remaining = [] } = Object.groupBy(conditions, (condition) =>
    canPushBelowWindow(condition, window, builder.hasReferenceStreams) ? "pushed" : "remaining",
  );
  const { node: input, columns } = builder.projectColumns(planScan(builder, source, pushed), positions);
  const partitionColumns = getPartitionColumns(window).map((field) => positions.indexOf(field));
  const isPartitioned = partitionColumns.length > 0;
  builder.emitsOnFollowUp ||= window.kind === "now";
  const node = builder.addNode({
    kind: "window",
    id: getWindowId(source.number),
    inputIds: [input.id],
    window: window.kind === "rows" ? { ...window, partitionColumns } : window,
    orderColumnCount,
    pushedConditions: resolveColumns(pushed, columns),
    topN: topN && { ...topN, sortRow: resolveColumns(topN.sortRow, columns) },
    isEnumerable: true,
    stateSchema: { form: "tuples", names: namedFields.map(({ name }) => name), version: 2 },
  });
  return {
    node,
    columns: [...columns, ...ORDER_COLUMNS.slice(0, orderColumnCount)],
    retractionMode: isPartitioned || topN ? "anyOrder" : "inOrder",
    conditions: remaining,
  };
}

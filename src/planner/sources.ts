// The sources of a FROM clause, and the scans that read them.
import type { LogicalSelect, LogicalSource, WindowSpec } from "../cql/logical-plan.ts";
import { getAggregateFunction } from "../expressions/aggregate/registry.ts";
import { collectColumns } from "../expressions/column-references.ts";
import type { Expression } from "../expressions/expression.ts";
import type { PlanBuilder, Subplan } from "./plan-builder.ts";

export interface Source extends LogicalSource {
  /** Numbers the sources of all the query's SELECTs in text order. Saved state depends on it. */
  readonly number: number;
  /** The source's bit in a set of its SELECT's sources. */
  readonly mask: bigint;
  /** The logical index of its first field. */
  readonly firstColumn: number;
  /** The indexes into `fields` of those that the SELECT uses. */
  readonly requiredColumns: readonly number[];
  readonly qualifier: string | undefined;
  /** The number of order columns that its window appends (see WindowNode). */
  readonly orderColumnCount: number;
}

/** Returns the expressions that are evaluated on the rows that FROM and WHERE produce. */
export function getConsumerExpressions({ grouping, items, order }: LogicalSelect): Expression[] {
  return grouping
    ? [...grouping.keys, ...grouping.aggregates.flatMap(({ args }) => args)]
    : [...items, ...(order?.keys.map(({ expression }) => expression) ?? [])];
}

export function getPartitionColumns(window: WindowSpec | undefined): readonly number[] {
  return window?.kind === "rows" ? window.partitionColumns : [];
}

function countOrderColumns({ sources, grouping }: LogicalSelect, window: WindowSpec | undefined): number {
  // No tuple of a NOW window is older than another, and none leaves an UNBOUNDED window.
  if (window?.kind !== "range" && window?.kind !== "rows") return 0;
  const expiresInOrder = getPartitionColumns(window).length === 0;
  if (sources.length > 1) return expiresInOrder ? 1 : 0;
  const functions = (grouping?.aggregates ?? []).map(getAggregateFunction);
  const consumers = functions.filter(({ isOrderSensitive }) => isOrderSensitive || expiresInOrder);
  return Math.max(0, ...consumers.map(({ orderColumnCount = 0 }) => orderColumnCount));
}

export function createSources(builder: PlanBuilder, select: LogicalSelect): Source[] {
  const joinConditions = select.sources.map(({ joinCondition }) => joinCondition);
  const used = collectColumns([...getConsumerExpressions(select), select.where, ...joinConditions]);
  let columnCount = 0;
  return select.sources.map((source, index) => {
    const firstColumn = columnCount;
    columnCount += source.fields.length;
    for (const field of getPartitionColumns(source.window)) used.add(firstColumn + field);
    const requiredColumns = [...source.fields.keys()].filter((field) => used.has(firstColumn + field));
    const qualifier = select.sources.length > 1 ? source.alias : undefined;
    const mask = 1n << BigInt(index);
    const orderColumnCount = countOrderColumns(select, source.window);
    return {
      ...source,
      number: builder.sourceCount++,
      mask,
      firstColumn,
      requiredColumns,
      qualifier,
      orderColumnCount,
    };
  });
}

/** Reads a stream's tuples without applying its window, or a relation's changes. */
export function planScan(builder: PlanBuilder, source: Source, conditions: readonly Expression[]): Subplan {
  const { name, fields, window, firstColumn, requiredColumns, qualifier } = source;
  const query = builder.earlierQueries.get(name);
  builder.emitsOnFollowUp ||= query?.emitsOnFollowUp === true;
  if (window?.kind === "range" && window.slide) builder.periods.push(window.slide);
  let node = builder.addNode({
    kind: "scan",
    id: `scan:${source.number}`,
    inputIds: [],
    inputName: name,
    qualifier,
    fields,
    requiredColumns,
    isEnumerable: !window,
    uniqueKey: query?.kind === "select" ? query.nodes.at(-1)?.uniqueKey : undefined,
  });
  const columns = fields.map((_, i) => firstColumn + i);
  if (window) return { node, columns, retractionMode: "never", conditions };
  // Each further scan of a relation gets a copy of its changes, so that a restore can replay one scan at a time.
  if (builder.scannedRelations.has(name)) node = builder.addCopy(node, fields.length);
  builder.scannedRelations.add(name);
  builder.replayedNodeIds.add(node.id);
  return { node, columns, retractionMode: "anyOrder", conditions };
}

// Plans a SELECT query from the top down: the stream operator, set operations, and the clauses of each SELECT.
import type {
  LogicalOrder,
  LogicalRelation,
  LogicalSelect,
  LogicalSelectQuery,
  RStreamSpec,
} from "../cql/logical-plan.ts";
import type { Expression } from "../expressions/expression.ts";
import { planAggregation } from "./aggregation.ts";
import { JoinPlanner } from "./join-order.ts";
import type { PhysicalNode, PhysicalSelectQuery, Ranking } from "./physical-plan.ts";
import type { PlanBuilder, Subplan } from "./plan-builder.ts";
import { createColumnReference } from "./projection.ts";
import { splitConjuncts } from "./pushdown.ts";
import { createSources, getConsumerExpressions, planScan } from "./sources.ts";
import { vectorizeNodes } from "./vectorization.ts";
import { canFuseWithAggregate, planSourceRelation } from "./windows.ts";

export function* planSelectQuery(
  builder: PlanBuilder,
  query: LogicalSelectQuery,
): Generator<void, PhysicalSelectQuery> {
  const { kind, name, fields, toStream } = query;
  const inputs = [...new Set([...query.inputs, ...(toStream?.kind === "rstream" ? toStream.triggers : [])])];
  const result = yield* planResult(builder, query);
  // The result needs its own buffer, because an input's buffer may be cleared while consumers still read the result.
  if (result.kind === "scan") builder.addCopy(result, fields.length);
  const isStream = toStream !== undefined;
  const nodes = Object.freeze(isStream ? vectorizeNodes(builder.nodes, fields) : builder.nodes);
  const { replayedNodeIds, emitsOnFollowUp, keepsTupleTime, periods } = builder;
  return Object.freeze({
    kind,
    name,
    fields,
    inputs,
    isStream,
    nodes,
    replayedNodeIds,
    emitsOnFollowUp,
    keepsTupleTime,
    periods,
  });
}

function* planResult(builder: PlanBuilder, { relation, toStream }: LogicalSelectQuery): Generator<void, PhysicalNode> {
  if (toStream?.kind === "istream" && toStream.isPlainFilter && relation.kind === "select") {
    builder.keepsTupleTime = true;
    return yield* planSelect(builder, relation, 0);
  }
  // A relation that is empty before each instant has only inserted rows, so its RSTREAM equals its ISTREAM.
  const isInstantRStream = toStream?.kind === "rstream" && !toStream.period;
  const isInsertOnly =
    (toStream?.kind === "istream" || isInstantRStream) && canOmitRetractions(builder, relation, isInstantRStream);
  builder.keepsTupleTime = isInsertOnly;
  let node = yield* planRelation(builder, relation, isInsertOnly);
  // Without retractions, only a join can produce a weight other than 1, which a stream must not have.
  if (isInsertOnly && !builder.nodes.some(({ kind }) => kind === "join")) return node;
  if (isInsertOnly || (toStream && toStream.kind !== "rstream")) {
    const kind = toStream?.kind === "dstream" ? "dstream" : "istream";
    return builder.addNode({ kind, id: "toStream", inputIds: [node.id] });
  }
  if (!node.isEnumerable) {
    node = builder.addNode({ kind: "materialize", id: "materialize", inputIds: [node.id], isEnumerable: true });
  }
  return toStream?.kind === "rstream" ? planRStream(builder, node, toStream) : node;
}

function planRStream(builder: PlanBuilder, input: PhysicalNode, spec: RStreamSpec): PhysicalNode {
  if (spec.period) builder.periods.push(spec.period);
  const scans = spec.triggers.map((inputName, i) =>
    builder.addNode({ kind: "scan", id: `trigger:${i}`, inputIds: [], inputName, fields: [], requiredColumns: [] }),
  );
  return builder.addNode({ ...spec, id: "toStream", inputIds: [input, ...scans].map(({ id }) => id) });
}

/**
 * Returns the index of a source whose tuples cause all the insertions of `select` while no retraction can cancel one,
 * or −1. That holds for a NOW window, which expires before more tuples arrive, and for a sole UNBOUNDED window.
 * ISTREAM reads such a probe-only source without its window: each tuple probes the others once, and is not stored.
 */
function findProbeOnlyIndex(builder: PlanBuilder, select: LogicalSelect): number {
  const { sources, grouping, distinct, order } = select;
  if (grouping || distinct || order) return -1;
  return sources.findIndex(
    ({ name, window, joinType }) =>
      (window?.kind === "now" || (window?.kind === "unbounded" && sources.length === 1)) &&
      joinType === "inner" &&
      !builder.earlierQueries.get(name)?.emitsOnFollowUp,
  );
}

function canOmitRetractions(builder: PlanBuilder, relation: LogicalRelation, requiresNow: boolean): boolean {
  if (relation.kind === "select") {
    const window = relation.sources[findProbeOnlyIndex(builder, relation)]?.window;
    return requiresNow ? window?.kind === "now" : window !== undefined;
  }
  const { kind, left, right } = relation;
  return kind === "unionAll" && [left, right].every((side) => canOmitRetractions(builder, side, requiresNow));
}

function* planRelation(
  builder: PlanBuilder,
  relation: LogicalRelation,
  isInsertOnly: boolean,
): Generator<void, PhysicalNode> {
  if (relation.kind === "select") {
    return yield* planSelect(builder, relation, isInsertOnly ? findProbeOnlyIndex(builder, relation) : -1);
  }
  const left = yield* planRelation(builder, relation.left, isInsertOnly);
  const id = `${relation.kind}:${builder.sourceCount}`;
  const right = yield* planRelation(builder, relation.right, isInsertOnly);
  return builder.addNode({ kind: relation.kind, id, inputIds: [left.id, right.id] });
}

/** Unless `probeOnlyIndex` is −1, that source is probe-only, and the result has only the relation's insertions. */
function* planSelect(
  builder: PlanBuilder,
  select: LogicalSelect,
  probeOnlyIndex: number,
): Generator<void, PhysicalNode> {
  const { grouping, distinct, order, where, items } = select;
  const sources = createSources(builder, select);
  const { number, window } = sources[0];
  const ranking = order && createRanking(items, order);
  const isFused = sources.length === 1 && (grouping || distinct) && canFuseWithAggregate(window);
  const fusedSource = isFused ? sources[0] : undefined;

  let subplan: Subplan;
  if (fusedSource) {
    subplan = planScan(builder, fusedSource, splitConjuncts(where));
  } else if (ranking && sources.length === 1 && window?.kind === "unbounded") {
    const sortRow = getConsumerExpressions(select);
    subplan = planSourceRelation(builder, sources[0], splitConjuncts(where), { sortRow, ranking });
  } else {
    subplan = yield* new JoinPlanner(builder, select, sources, sources[probeOnlyIndex]).planJoins();
  }
  if (grouping) subplan = planAggregation(builder, `aggregate:${number}`, subplan, grouping, fusedSource);

  let outputs = [...items, ...(order?.keys.map(({ expression }) => expression) ?? [])];
  if (distinct) {
    // With DISTINCT every ORDER BY key is also an item, so grouping by it splits no group.
    const byOutputs = { keys: outputs, aggregates: [], emitsRowWhenEmpty: false };
    subplan = planAggregation(builder, `distinct:${number}`, subplan, byOutputs, grouping ? undefined : fusedSource);
    outputs = outputs.map((_, i) => createColumnReference(i));
  }
  const { node } = builder.projectColumns(subplan, [], outputs);
  yield;
  if (!ranking) return node;
  return builder.addNode({ kind: "topN", id: `topN:${number}`, inputIds: [node.id], ranking, isEnumerable: true });
}

function createRanking(items: readonly Expression[], { keys, limit }: LogicalOrder): Ranking {
  return {
    orderKeys: keys.map(({ expression: { type }, descending }, i) => ({ column: items.length + i, type, descending })),
    tieBreakers: items.map(({ type }, column) => ({ column, type, descending: false })),
    limit,
  };
}

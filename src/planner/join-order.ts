// Plans FROM and WHERE as a left-deep tree of joins: their order, their keys and their inputs.
import type { LogicalSelect } from "../cql/logical-plan.ts";
import { collectColumns } from "../expressions/column-references.ts";
import type { Expression } from "../expressions/expression.ts";
import type { JoinInput } from "./physical-plan.ts";
import { findPositions, isOrderColumn, type PlanBuilder, resolveColumns, type Subplan } from "./plan-builder.ts";
import { createProjection } from "./projection.ts";
import { type Condition, PendingConditions } from "./pushdown.ts";
import { planScan, type Source } from "./sources.ts";
import { planSourceRelation } from "./windows.ts";

/** An equality between the sources that are already joined (`left`) and one other `source` (`right`). */
interface JoinKey {
  readonly condition: Condition;
  readonly source: Source;
  readonly left: Expression;
  readonly right: Expression;
}

export class JoinPlanner {
  readonly #pending: PendingConditions;
  /** By mask, in text order. */
  readonly #unjoined: Map<bigint, Source>;
  #joinedMask = 0n;

  constructor(
    private readonly builder: PlanBuilder,
    select: LogicalSelect,
    private readonly sources: readonly Source[],
    private readonly probeOnlySource: Source | undefined,
  ) {
    this.#pending = new PendingConditions(select, sources);
    this.#unjoined = new Map(sources.map((source) => [source.mask, source]));
  }

  /** Yields after each join, whose cost is proportional to its columns and the pending conditions. */
  *planJoins(): Generator<void, Subplan> {
    const first = this.probeOnlySource ?? this.sources[0];
    this.#markJoined(first);
    const planFirst = this.probeOnlySource ? planScan : planSourceRelation;
    let subplan = planFirst(this.builder, first, this.#pending.removeEvaluable(this.#joinedMask));
    while (this.#unjoined.size > 0) {
      // A source with a key is preferred. A LEFT JOIN is eligible only after all the sources before it.
      const keysBySource = Map.groupBy(this.#findKeys(), ({ source }) => source);
      const eligible = [...this.#unjoined.values()].filter(({ joinType }, i) => i === 0 || joinType === "inner");
      const next = eligible.find((source) => keysBySource.has(source)) ?? eligible[0];
      subplan = this.#planJoin(subplan, next, this.#chooseKeys(keysBySource.get(next) ?? []));
      yield;
    }
    return subplan;
  }

  #markJoined({ mask }: Source): void {
    this.#joinedMask |= mask;
    this.#unjoined.delete(mask);
  }

  #findKeys(): JoinKey[] {
    const unjoinedMask = ~this.#joinedMask;
    return this.#pending.conditions.flatMap((condition) => {
      const left = condition.operands.find(({ mask }) => mask !== 0n && (mask & unjoinedMask) === 0n);
      const right = left && condition.operands.find(({ mask }) => this.#unjoined.has(mask));
      const source = right && this.#unjoined.get(right.mask);
      if (!source || condition.leftJoin !== (source.joinType === "left" ? source : undefined)) return [];
      return { condition, source, left: left.expression, right: right.expression };
    });
  }

  /**
   * A key is computed for every row of its input, matched or not. So a key that can throw is used only where the join
   * would otherwise be a cross join, which computes it for every row too.
   */
  #chooseKeys(candidates: readonly JoinKey[]): readonly JoinKey[] {
    const safeKeys = candidates.filter(({ condition }) => !condition.canThrow);
    if (safeKeys.length > 0 || candidates.length === 0) return safeKeys;
    this.#pending.pushDownGuards(candidates[0].condition);
    return [candidates[0]];
  }

  #planJoin(joined: Subplan, next: Source, keys: readonly JoinKey[]): Subplan {
    const { builder } = this;
    const pending = this.#pending;
    const leftJoin = next.joinType === "left" ? next : undefined;
    const keyConditions = new Set(keys.map(({ condition }) => condition));
    pending.remove((condition) => keyConditions.has(condition));
    const guarded = { ...joined, conditions: [...joined.conditions, ...pending.removeEvaluable(this.#joinedMask)] };
    const rightConditions = pending.removeEvaluable(next.mask, leftJoin);
    this.#markJoined(next);
    const conditions = pending.removeEvaluable(this.#joinedMask, leftJoin);

    const conditionColumns = collectColumns(conditions);
    const isRequired = (column: number): boolean => pending.isReferenced(column) || conditionColumns.has(column);
    const planInput = (subplan: Subplan, side: "left" | "right", isStored: boolean): [Subplan, JoinInput] => {
      const keyExpressions = keys.map((key) => key[side]);
      const [input, keyColumns] = builder.prepareKeys(subplan, keyExpressions, isRequired, isStored);
      const [arrivalColumn] = findPositions(input.columns, isOrderColumn);
      return [input, { keyColumns, retractionMode: input.retractionMode, arrivalColumn }];
    };
    const isProbeOnly = this.probeOnlySource !== undefined;
    const [leftPlan, left] = planInput(guarded, "left", !isProbeOnly);
    const [rightPlan, right] = planInput(planSourceRelation(builder, next, rightConditions), "right", true);
    const inputColumns = leftPlan.columns.concat(rightPlan.columns);
    const positions = findPositions(inputColumns, (column) => pending.isReferenced(column));
    const node = builder.addNode({
      kind: "join",
      id: `join:${next.number}`,
      inputIds: [leftPlan.node.id, rightPlan.node.id],
      joinType: next.joinType,
      left,
      right,
      conditions: resolveColumns(conditions, inputColumns),
      projection: createProjection(positions),
      isProbeOnly,
      lookupColumns: isProbeOnly ? findLookupColumns(left, right, rightPlan.node.uniqueKey) : undefined,
    });
    const columns = positions.map((i) => inputColumns[i]);
    return { node, columns, retractionMode: "anyOrder", conditions: pending.removeEvaluable(this.#joinedMask) };
  }
}

/** Returns undefined unless the right key columns are a permutation of `uniqueKey`. */
function findLookupColumns(left: JoinInput, right: JoinInput, uniqueKey?: readonly number[]): number[] | undefined {
  if (uniqueKey?.length !== right.keyColumns.length) return undefined;
  const keyIndexes = uniqueKey.map((column) => right.keyColumns.indexOf(column));
  return keyIndexes.includes(-1) ? undefined : keyIndexes.map((i) => left.keyColumns[i]);
}

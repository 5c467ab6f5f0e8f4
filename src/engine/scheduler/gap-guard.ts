import { EvaluationError } from "../../common/errors.ts";
import { formatCount } from "../../common/format-count.ts";
import { getNominalLength } from "../../cql/duration.ts";
import type { PhysicalNode, PhysicalQuery } from "../../planner/physical-plan.ts";
import { formatTimestamp } from "../../types/temporal/timestamp-value.ts";
import type { Micros } from "../../types/value.ts";
import type { ExecutionObserver } from "../execution-observer.ts";
import type { QueryNode } from "./query-node.ts";
import type { InstantKind, Timeline } from "./timeline.ts";

/** The limit on the rows that timer instants may emit while no tuple arrives. It grows with the size of the state. */
const ROW_LIMIT = 10_000_000;
const ROW_LIMIT_PER_STATE_ROW = 100;

interface PeriodicQuery {
  readonly node: QueryNode;
  readonly period: Micros;
  /** The rows that it outputs in each period even when all its windows are empty. */
  readonly minRowCount: number;
}

/**
 * A short RSTREAM period over a long gap in time would fill the disk that all groups share. The guard predicts a gap's
 * rows, so that it fails before they are output.
 */
export class GapGuard {
  readonly #periodicQueries: readonly PeriodicQuery[];
  #gapStart: Micros | undefined;
  /** The rows of the gap so far. */
  #rowCount = 0;
  #rowLimit: number | undefined;

  constructor(
    private readonly timeline: Timeline,
    private readonly observer: ExecutionObserver,
  ) {
    const plans = new Map(timeline.nodes.map(({ plan }) => [plan.name, plan]));
    this.#periodicQueries = timeline.nodes.flatMap((node) => {
      const result = getResultNode(node.plan);
      if (result?.kind !== "rstream" || !result.period) return [];
      return {
        node,
        period: getNominalLength(result.period),
        minRowCount: Number(alwaysHasRow(node.plan, result, plans)),
      };
    });
  }

  /** Call this before a timer instant. Throws if the gap that ends at `gapEnd` would exceed the limit. */
  checkGap(gapEnd: Micros, nextTupleTime: Micros): void {
    if (this.#periodicQueries.length === 0) return;
    const { nodes, nextInstant, time } = this.timeline;
    // The relations are known only until a window changes them.
    const changeTime = Math.min(gapEnd, this.timeline.getNextTimerTime(true));
    const rowCounts = this.#periodicQueries.map(({ node, period, minRowCount }) => {
      const currentRows = (node.executor.getPeriodicRowCount?.() ?? 0) * (changeTime - nextInstant.time);
      return (currentRows + minRowCount * (gapEnd - changeTime)) / period;
    });
    const rowCount = rowCounts.reduce((sum, count) => sum + count, this.#rowCount);
    if (rowCount <= ROW_LIMIT) return;
    this.#rowLimit ??= nodes.reduce((sum, node) => sum + ROW_LIMIT_PER_STATE_ROW * node.stateRowCount, ROW_LIMIT);
    if (rowCount <= this.#rowLimit) return;
    const { index, plan } = this.#periodicQueries[rowCounts.indexOf(Math.max(...rowCounts))].node;
    const [from, to] = [this.#gapStart ?? time, nextTupleTime < Infinity ? nextTupleTime : gapEnd].map(formatTimestamp);
    this.observer.beginQuery(index);
    throw new EvaluationError(
      "EVALUATION_FAILED",
      `No tuple has a time between ${from} and ${to}, so query ${plan.name} would output about ` +
        `${formatCount(Math.round(rowCount))} rows for the gap, and the limit is ${formatCount(this.#rowLimit)}. ` +
        "Check those timestamps and the query's period. On a server, start the group with skip=true to jump the gap.",
      { isGap: true },
    );
  }

  completeInstant(kind: InstantKind, time: Micros): void {
    if (this.#periodicQueries.length === 0 || kind === "followUp") return;
    if (kind === "arrival") this.#gapStart = time;
    if (kind === "timer")
      for (const { executor } of this.timeline.activeNodes) this.#rowCount += executor.output.rowCount;
    else [this.#rowCount, this.#rowLimit] = [0, undefined];
  }
}

function getResultNode(plan: PhysicalQuery | undefined): PhysicalNode | undefined {
  return plan?.kind === "select" ? plan.nodes.at(-1) : undefined;
}

/** Whether `node` of `plan` passes on the row that an aggregate without GROUP BY has for an empty input. */
function alwaysHasRow(
  plan: PhysicalQuery | undefined,
  node: PhysicalNode | undefined,
  plans: ReadonlyMap<string, PhysicalQuery>,
): boolean {
  if (plan?.kind !== "select" || !node) return false;
  if (node.kind === "scan") {
    const input = plans.get(node.inputName);
    return input?.kind === "select" && !input.isStream && alwaysHasRow(input, getResultNode(input), plans);
  }
  const keepsRows =
    node.kind === "filterProject"
      ? node.conditions.length === 0
      : ["rstream", "materialize", "topN"].includes(node.kind);
  if (!keepsRows) return node.kind === "defaultRow";
  return alwaysHasRow(
    plan,
    plan.nodes.find(({ id }) => id === node.inputIds[0]),
    plans,
  );
}

// Predicate pushdown: finds the earliest point at which each condition may be evaluated. A condition that can throw
// must not be evaluated on a row that SQL's order of evaluation would have filtered out.
import type { LogicalSelect, WindowSpec } from "../cql/logical-plan.ts";
import { collectColumns } from "../expressions/column-references.ts";
import { canThrow } from "../expressions/compiler.ts";
import type { Expression } from "../expressions/expression.ts";
import { getConsumerExpressions, type Source } from "./sources.ts";

/** Splits `clause` at AND. Conjuncts that can throw come last, so that the others guard them. */
export function splitConjuncts(clause: Expression | undefined): Expression[] {
  const split = (part: Expression): Expression[] =>
    part.kind === "call" && part.name === "AND" ? part.args.flatMap(split) : [part];
  const conjuncts = clause ? split(clause) : [];
  return [...conjuncts.filter((conjunct) => !canThrow(conjunct)), ...conjuncts.filter(canThrow)];
}

/**
 * ROWS also counts the tuples that fail the condition. With SLIDE, a tuple enters the relation later or never. Without
 * it, the expiry of a failing tuple is still an instant, which waiting reference tuples would join.
 */
export function canPushBelowWindow(condition: Expression, window: WindowSpec, hasReferenceStreams: boolean): boolean {
  if (window.kind !== "range") return window.kind !== "rows";
  return window.slide === undefined ? !hasReferenceStreams : !canThrow(condition);
}

/** A conjunct of ON or WHERE. Masks are bit sets of sources. */
export interface Condition {
  readonly expression: Expression;
  readonly canThrow: boolean;
  readonly columns: ReadonlySet<number>;
  /** The sources to be joined first. A condition that can throw requires all those that precede it in the text. */
  requiredMask: bigint;
  /** For an equality, the sources that each operand reads. */
  readonly operands: readonly { readonly expression: Expression; readonly mask: bigint }[];
  /** The source whose LEFT JOIN it belongs to. Any other condition is a filter, wherever it was written. */
  readonly leftJoin: Source | undefined;
}

/** The conditions of a SELECT that no node evaluates yet. */
export class PendingConditions {
  /** Those that can throw come last, across clauses too. */
  conditions: readonly Condition[];
  /** By logical column, the number of pending conditions that read it, plus 1 if a later clause does. */
  readonly #referenceCounts: Int32Array;

  constructor(
    select: LogicalSelect,
    private readonly sources: readonly Source[],
  ) {
    const createConditions = (clause: Expression | undefined, last: Source, leftJoin?: Source): Condition[] =>
      splitConjuncts(clause).map((expression) => {
        const columns = collectColumns([expression]);
        const throws = canThrow(expression);
        const operands = (expression.kind === "call" && expression.name === "=" ? expression.args : []).map(
          (operand) => ({ expression: operand, mask: this.#getSourceMask(collectColumns([operand])) }),
        );
        const requiredMask = throws ? 2n * last.mask - 1n : this.#getSourceMask(columns);
        return { expression, canThrow: throws, columns, requiredMask, operands, leftJoin };
      });
    this.conditions = [
      ...sources.flatMap((source) =>
        createConditions(source.joinCondition, source, source.joinType === "left" ? source : undefined),
      ),
      ...createConditions(select.where, sources[sources.length - 1]),
    ].sort((a, b) => Number(a.canThrow) - Number(b.canThrow));
    this.#referenceCounts = new Int32Array(sources.reduce((sum, { fields }) => sum + fields.length, 0));
    this.#addReferences(collectColumns(getConsumerExpressions(select)), 1);
    for (const { columns } of this.conditions) this.#addReferences(columns, 1);
  }

  /** Whether a pending condition or a later clause reads the logical `column`. */
  isReferenced(column: number): boolean {
    return column >= 0 && this.#referenceCounts[column] > 0;
  }

  /** Removes and returns the filters, or the conditions of `leftJoin`, that require only sources in `mask`. */
  removeEvaluable(mask: bigint, leftJoin?: Source): Expression[] {
    const unavailable = ~mask;
    return this.remove((condition) => condition.leftJoin === leftJoin && (condition.requiredMask & unavailable) === 0n);
  }

  remove(predicate: (condition: Condition) => boolean): Expression[] {
    const removed = new Set(this.conditions.filter(predicate));
    if (removed.size > 0) this.conditions = this.conditions.filter((condition) => !removed.has(condition));
    for (const { columns } of removed) this.#addReferences(columns, -1);
    return Array.from(removed, ({ expression }) => expression);
  }

  /** The conditions before a join key that can throw may be its guards, so they must not wait for the join. */
  pushDownGuards(key: Condition): void {
    for (const guard of this.conditions.slice(0, this.conditions.indexOf(key))) {
      if (guard.canThrow) guard.requiredMask = this.#getSourceMask(guard.columns);
    }
  }

  #addReferences(columns: Iterable<number>, count: number): void {
    for (const column of columns) this.#referenceCounts[column] += count;
  }

  #getSourceMask(columns: ReadonlySet<number>): bigint {
    const findSource = (column: number): Source =>
      this.sources.findLast(({ firstColumn }) => firstColumn <= column) as Source;
    return columns.values().reduce((mask, column) => mask | findSource(column).mask, 0n);
  }
}

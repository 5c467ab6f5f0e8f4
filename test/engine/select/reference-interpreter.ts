// The reference semantics of a query file. It stores every tuple, and recomputes every relation at every instant.
// It shares only the logical plan and the scalar expressions with the engine.
import { CodeBuilder } from "../../../src/common/code-builder.ts";
import type {
  LogicalGrouping,
  LogicalOrder,
  LogicalPlan,
  LogicalRelation,
  LogicalSelect,
  LogicalSelectQuery,
  LogicalSource,
} from "../../../src/cql/logical-plan.ts";
import { compileExpression } from "../../../src/expressions/compiler.ts";
import type { Expression } from "../../../src/expressions/expression.ts";
import { getComparator } from "../../../src/types/sql-types.ts";
import type { Value } from "../../../src/types/value.ts";
import type { InstantInput, Row, RowsByName } from "./harness.ts";
import { computeAggregate } from "./reference-aggregates.ts";
import { findOmittedRows, getWindowTuples, type Instant, type Tuple } from "./reference-windows.ts";

/** The tuples of a stream in one instant, and their own time. */
interface StreamOutput {
  readonly rows: Row[];
  readonly time: number;
}

/** A row of the stream `inputName` that a window omitted. Unless `isRelevant`, a condition may reject it anyway. */
interface Omission {
  readonly inputName: string;
  readonly row: number;
  readonly isRelevant: boolean;
}

export class ReferenceInterpreter {
  /** The relation of each query, as of the last instant. */
  readonly relations: RowsByName = {};
  /** A NOW window has tuples, so a follow-up instant with the same time is required. */
  needsFollowUp = false;
  readonly #history: Record<string, Tuple[]> = {};
  #instant: Instant = { time: -Infinity };

  constructor(private readonly plan: LogicalPlan) {}

  /** `onOutput` returns what later queries read: the rows, whose order is unspecified, and their own time. */
  step(
    { time, tuples = {}, tupleTimes = {} }: InstantInput,
    onOutput: (query: LogicalSelectQuery, rows: Row[]) => StreamOutput,
  ) {
    const isFirstInstantOfTime = time > this.#instant.time;
    this.#instant = { time };
    this.needsFollowUp = false;
    for (const { name } of this.plan.streams) {
      this.#recordRows(name, { rows: tuples[name] ?? [], time: tupleTimes[name] ?? time });
    }
    for (const query of this.plan.queries as LogicalSelectQuery[]) {
      const { name, toStream } = query;
      const before = this.relations[name] ?? [];
      const after = this.#evaluateRelation(query.relation);
      this.relations[name] = after;
      const emitRows = (rows: Row[]) => this.#recordRows(name, onOutput(query, rows));
      if (toStream?.kind === "istream") emitRows(toStream.isPlainFilter ? after : subtractRows(after, before));
      if (toStream?.kind === "dstream") emitRows(subtractRows(before, after));
      if (toStream?.kind === "rstream") {
        const isBoundary = toStream.period && isFirstInstantOfTime && time % toStream.period.count === 0;
        const isTriggered = toStream.triggers.some((stream) => this.#history[stream].at(-1)?.instant === this.#instant);
        emitRows(isBoundary || isTriggered ? after : []);
      }
    }
  }

  /** Returns the omissions of the last instant. */
  findOmissions(relation: LogicalRelation): Omission[] {
    if (relation.kind !== "select") return [relation.left, relation.right].flatMap((side) => this.findOmissions(side));
    const { sources, where } = relation;
    const isUnconditional = !where && sources.every(({ joinCondition }) => !joinCondition);
    return sources.flatMap(({ name, window }) => {
      if (!window) return [];
      const arrivals = this.#history[name].filter(({ instant }) => instant === this.#instant);
      return findOmittedRows(window, this.#history[name], this.#instant).map((row) => {
        const isRelevant = isUnconditional || (sources.length === 1 && createPredicate(where)(arrivals[row].row));
        return { inputName: name, row, isRelevant };
      });
    });
  }

  #recordRows(name: string, { rows, time }: StreamOutput) {
    this.#history[name] ??= [];
    this.#history[name].push(...rows.map((row) => ({ time, instant: this.#instant, row })));
  }

  #evaluateSource({ name, window }: LogicalSource): Row[] {
    if (!window) return this.relations[name];
    const windowTuples = getWindowTuples(window, this.#history[name], this.#instant);
    this.needsFollowUp ||= window.kind === "now" && windowTuples.length > 0;
    return windowTuples.map(({ row }) => row);
  }

  #evaluateRelation(relation: LogicalRelation): Row[] {
    if (relation.kind === "select") return this.#evaluateSelect(relation);
    const [left, right] = [this.#evaluateRelation(relation.left), this.#evaluateRelation(relation.right)];
    if (relation.kind === "unionAll") return [...left, ...right];
    if (relation.kind === "union") return deduplicateRows([...left, ...right]);
    const rightRowTexts = new Set(right.map(formatRow));
    return deduplicateRows(left).filter((row) => rightRowTexts.has(formatRow(row)) === (relation.kind === "intersect"));
  }

  #evaluateSelect({ sources, where, grouping, items, distinct, order }: LogicalSelect): Row[] {
    let rows: Row[] = [[]];
    for (const source of sources) {
      const others = this.#evaluateSource(source);
      if (rows.length * others.length > MAX_PAIRS) throw new JoinTooLargeError();
      rows = rows.flatMap((row) => {
        const matches = others.map((other) => [...row, ...other]).filter(createPredicate(source.joinCondition));
        return matches.length === 0 && source.joinType === "left"
          ? [[...row, ...source.fields.map(() => null)]]
          : matches;
      });
    }
    rows = rows.filter(createPredicate(where));
    if (grouping) rows = groupRows(rows, grouping);
    if (distinct) rows = deduplicateRows(rows, (row) => evaluateAll(items, row));
    const selected = rows.map((row) => ({ row, values: evaluateAll(items, row) }));
    if (order) selected.sort((a, b) => compareRows(a.row, b.row, order, items)).splice(order.limit);
    return selected.map(({ values }) => values);
  }
}

/** A chain of joins can grow too large to recompute within the test timeout. */
const MAX_PAIRS = 1000;
export class JoinTooLargeError extends Error {}

function groupRows(rows: Row[], { keys, aggregates, having, emitsRowWhenEmpty }: LogicalGrouping): Row[] {
  const groupKeys = emitsRowWhenEmpty ? [[]] : deduplicateRows(rows.map((row) => evaluateAll(keys, row)));
  return groupKeys
    .map((key) => {
      const members = rows.filter((row) => evaluateAll(keys, row).every((value, i) => isSame(value, key[i])));
      const evaluateArguments = (args: readonly Expression[]) => members.map((row) => evaluateAll(args, row));
      return [...key, ...aggregates.map((call) => computeAggregate(call, evaluateArguments(call.args)))];
    })
    .filter(createPredicate(having));
}

function compareRows(a: Row, b: Row, { keys }: LogicalOrder, items: readonly Expression[]) {
  for (const { expression, descending } of [
    ...keys,
    ...items.map((expression) => ({ expression, descending: false })),
  ]) {
    const [x, y] = [evaluate(expression, a), evaluate(expression, b)];
    if (isSame(x, y)) continue;
    if (x === null || y === null) return x === null ? 1 : -1;
    return getComparator(expression.type)(x, y) * (descending ? -1 : 1);
  }
  return 0;
}

const isSame = (a: Value, b: Value) => a === b || Object.is(a, b);
const createPredicate = (condition?: Expression) => (row: Row) => !condition || evaluate(condition, row) === true;
const evaluateAll = (expressions: readonly Expression[], row: Row) =>
  expressions.map((expression) => evaluate(expression, row));

/** Equal rows have the same text. */
export const formatRow = (row: Row) =>
  row.map((value) => (typeof value === "string" ? `'${value}'` : `${value}`)).join();

function deduplicateRows(rows: Row[], getKey = (row: Row) => row) {
  return [...new Map(rows.map((row) => [formatRow(getKey(row)), row])).values()];
}

/** The difference of two multisets. */
function subtractRows(rows: Row[], others: Row[]) {
  const unmatched = others.map(formatRow);
  return rows.filter((row) => {
    const match = unmatched.indexOf(formatRow(row));
    if (match >= 0) unmatched.splice(match, 1);
    return match < 0;
  });
}

const compiledExpressions = new WeakMap<Expression, (row: Row) => Value>();

function evaluate(expression: Expression, row: Row): Value {
  if (expression.kind === "column") return row[expression.index];
  if (expression.kind === "literal") return expression.value;
  if (!compiledExpressions.has(expression)) {
    const code = new CodeBuilder();
    compiledExpressions.set(
      expression,
      code.build(`return (row) => ${compileExpression(expression, (i) => `row[${i}]`, code)}`),
    );
  }
  return (compiledExpressions.get(expression) as (row: Row) => Value)(row);
}

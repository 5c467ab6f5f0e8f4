import type { Period } from "../cql/logical-plan.ts";
import { collectColumns, mapColumns } from "../expressions/column-references.ts";
import type { Expression } from "../expressions/expression.ts";
import type { OperatorId, PhysicalNode, PhysicalQuery, RetractionMode } from "./physical-plan.ts";
import { createProjection, findCopiedColumns, type Projection } from "./projection.ts";

/** A partly planned SELECT. */
export interface Subplan {
  readonly node: PhysicalNode;
  /** For each output column of `node`, its logical index: the one by which the SELECT's expressions refer to it. */
  readonly columns: readonly number[];
  readonly retractionMode: RetractionMode;
  /** Filters that are not applied yet. The next projection applies them in the same pass. */
  readonly conditions: readonly Expression[];
}

/** The logical index of a computed column, to which no expression refers. */
const COMPUTED_COLUMN = -1;
/** The logical indexes of the order columns that a window may append: the arrival number and the own time. */
export const ORDER_COLUMNS: readonly number[] = [-2, -3];

export const isOrderColumn = (column: number): boolean => ORDER_COLUMNS.includes(column);

/** Rewrites the logical column indexes in `expressions` to positions in `columns`. */
export function resolveColumns(expressions: readonly Expression[], columns: readonly number[]): Expression[] {
  const positions = indexPositions(columns, collectColumns(expressions));
  return expressions.map((expression) => mapColumns(expression, (column) => positions.get(column) as number));
}

/** Maps only the `referenced` columns to their positions, because a map of all columns is slow in a wide join. */
function indexPositions(columns: readonly number[], referenced: ReadonlySet<number>): Map<number, number> {
  return new Map(findPositions(columns, (column) => referenced.has(column)).map((i) => [columns[i], i]));
}

export function findPositions(columns: readonly number[], predicate: (column: number) => boolean): number[] {
  const positions: number[] = [];
  for (let i = 0; i < columns.length; i++) if (predicate(columns[i])) positions.push(i);
  return positions;
}

/** Collects the nodes of one query, and the other fields of its PhysicalSelectQuery. */
export class PlanBuilder {
  readonly nodes: PhysicalNode[] = [];
  readonly replayedNodeIds = new Set<OperatorId>();
  readonly periods: Period[] = [];
  emitsOnFollowUp = false;
  keepsTupleTime = false;
  readonly scannedRelations = new Set<string>();
  /** The number of sources in the SELECTs that are already planned. */
  sourceCount = 0;

  /** `hasReferenceStreams` describes the query's time domain. */
  constructor(
    readonly earlierQueries: ReadonlyMap<string, PhysicalQuery>,
    readonly hasReferenceStreams: boolean,
  ) {}

  addNode(node: PhysicalNode): PhysicalNode {
    this.nodes.push(Object.freeze(node));
    return node;
  }

  /**
   * Applies the subplan's conditions, and leaves it with the columns at `positions` followed by the `computed` ones.
   * Adds no node if that would change nothing.
   */
  projectColumns(subplan: Subplan, positions: readonly number[], computed: readonly Expression[] = []): Subplan {
    const { node: input, columns, conditions, retractionMode } = subplan;
    const outputs = [...positions, ...resolveColumns(computed, columns)];
    const projection = createProjection(outputs);
    const isIdentity =
      conditions.length === 0 &&
      outputs.length === columns.length &&
      projection.every((item) => item.kind === "range" && item.start === 0 && item.end === columns.length);
    const node = isIdentity ? input : this.#addFilterProject(input, resolveColumns(conditions, columns), projection);
    const outputColumns = outputs.map((output) => (typeof output === "number" ? columns[output] : COMPUTED_COLUMN));
    return { node, columns: outputColumns, retractionMode, conditions: [] };
  }

  addCopy(input: PhysicalNode, width: number): PhysicalNode {
    return this.#addFilterProject(input, [], [{ kind: "range", start: 0, end: width }]);
  }

  #addFilterProject(input: PhysicalNode, conditions: Expression[], projection: Projection): PhysicalNode {
    // A lookup through a node that filters or computes would repeat that work for every probe.
    const onlyCopies = conditions.length === 0 && projection.every(({ kind }) => kind !== "call");
    return this.addNode({
      kind: "filterProject",
      id: `${input.id}/project`,
      inputIds: [input.id],
      conditions,
      projection,
      isEnumerable: input.isEnumerable === true && conditions.length === 0,
      uniqueKey: onlyCopies && input.uniqueKey ? findCopiedColumns(projection, input.uniqueKey) : undefined,
    });
  }

  /**
   * Applies the subplan's conditions, and gives each of `keys` a column. If that needs a pass over the rows, or if the
   * consumer stores them (`isStored`), it also drops the columns that are neither keys, required nor order columns.
   */
  prepareKeys(
    subplan: Subplan,
    keys: readonly Expression[],
    isRequired: (column: number) => boolean,
    isStored: boolean,
  ): [subplan: Subplan, keyColumns: number[]] {
    const computed = keys.filter((key) => key.kind !== "column");
    const plainKeys = collectColumns(keys.filter((key) => key.kind === "column"));
    const isRetained = (column: number): boolean =>
      isRequired(column) || plainKeys.has(column) || isOrderColumn(column);
    const retained = findPositions(subplan.columns, isRetained);
    const needsPass = isStored || computed.length > 0 || subplan.conditions.length > 0;
    const result = needsPass ? this.projectColumns(subplan, retained, computed) : subplan;
    const positions = indexPositions(result.columns, plainKeys);
    let nextComputed = retained.length;
    return [result, keys.map((key) => (key.kind === "column" ? (positions.get(key.index) as number) : nextComputed++))];
  }
}

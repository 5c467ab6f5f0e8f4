// The physical plan: immutable data that says how the engine evaluates each query. The server builds it, shows it in
// `ogawa check` and sends it to the runner. It is never stored.
import type {
  LogicalCallQuery,
  LogicalSetOperation,
  LogicalStream,
  Period,
  RStreamSpec,
  WindowSpec,
} from "../cql/logical-plan.ts";
import type { AccumulatorFactories } from "../expressions/aggregate/registry.ts";
import type { AggregateCall, Expression } from "../expressions/expression.ts";
import type { Field, SqlType } from "../types/value.ts";
import type { Projection } from "./projection.ts";
import type { QueryClockPlan } from "./query-clocks.ts";
import type { StatelessQueries } from "./stateless-queries.ts";
import type { TimeDomainPlan } from "./time-domains.ts";

/** Streams and queries have the same indexes as in the logical plan. */
export interface PhysicalPlan {
  readonly streams: readonly (LogicalStream & StatelessQueries & { readonly isEventTime: boolean })[];
  readonly queries: readonly PhysicalQuery[];
  readonly timeDomains: readonly (TimeDomainPlan & { readonly clocks: readonly QueryClockPlan[] })[];
}

export type PhysicalQuery = PhysicalCallQuery | PhysicalSelectQuery;

export interface PhysicalCallQuery extends LogicalCallQuery, Pick<PhysicalSelectQuery, "emitsOnFollowUp"> {
  /** The columns of each of `inputs`. */
  readonly inputFields: readonly (readonly Field[])[];
  /** Whether downstream queries read its output. */
  readonly hasConsumers: boolean;
}

export interface PhysicalSelectQuery extends LogicalStream {
  readonly kind: "select";
  readonly inputs: readonly string[];
  readonly isStream: boolean;
  /** A tree in post-order, which is the evaluation order. The last node produces the result, and is never a scan. */
  readonly nodes: readonly PhysicalNode[];
  /** The nodes through which a restore replays the contents of other queries' relations. */
  readonly replayedNodeIds: ReadonlySet<OperatorId>;
  /** Whether the query may emit rows in a follow-up instant, in which NOW windows expire. */
  readonly emitsOnFollowUp: boolean;
  /** Whether each row is caused by one arriving tuple, and so has that tuple's own time instead of the instant's. */
  readonly keepsTupleTime: boolean;
  /** The SLIDE and RSTREAM periods. Each boundary is an instant, although no timer is set if it has no effect. */
  readonly periods: readonly Period[];
}

/**
 * Identifies a node within its query, and its state in a checkpoint. It is derived from the query text, so it does not
 * depend on planner choices: `role:N`, where N numbers the sources of all the query's SELECTs in text order.
 */
export type OperatorId = string;

/** The order in which rows are retracted from a relation. "inOrder" is by own time, and then by arrival. */
export type RetractionMode = keyof AccumulatorFactories;

export type PhysicalNode = ScanNode | OperatorNode;

export type OperatorNode =
  | FilterProjectNode
  | WindowNode
  | JoinNode
  | AggregateNode
  | (BaseNode<"topN"> & { readonly ranking: Ranking })
  | (BaseNode<"defaultRow"> & { readonly row: readonly (0 | null)[] })
  | (BaseNode<"rstream"> & Omit<RStreamSpec, "kind">)
  | BaseNode<LogicalSetOperation["kind"] | "istream" | "dstream" | "materialize">;

/** Column indexes in a node refer to the rows of its input, unless stated otherwise. */
interface BaseNode<Kind> {
  readonly kind: Kind;
  readonly id: OperatorId;
  /**
   * A join or a set operation has a left and a right input, a scan has none, and any other node has one.
   * An RSTREAM's input is followed by a scan of each of its `triggers`.
   */
  readonly inputIds: readonly OperatorId[];
  /** Whether the node can list its relation in time proportional to the relation's size. */
  readonly isEnumerable?: boolean;
  /** Output columns that identify a row, and by which the node can look one up. */
  readonly uniqueKey?: readonly number[];
  /** Present if the node's operator is a StatefulOperator, whose state is checkpointed. */
  readonly stateSchema?: StateSchema;
}

/** Describes the layout of an operator's saved values. */
export interface StateSchema {
  readonly form: string;
  /** The names of the tuples' columns, or of the groups' aggregates. */
  readonly names: readonly string[];
  /** Starts at 1, and increases whenever the layout of `form` changes. */
  readonly version: number;
}

/** Reads a stream or an earlier query in place, so it needs no operator. */
export interface ScanNode extends BaseNode<"scan"> {
  readonly inputName: string;
  /** The source's alias, if its SELECT has several sources. */
  readonly qualifier?: string;
  readonly fields: readonly Field[];
  readonly requiredColumns: readonly number[];
}

export interface FilterProjectNode extends BaseNode<"filterProject"> {
  /** Evaluated in order, so that earlier conditions guard later ones. */
  readonly conditions: readonly Expression[];
  readonly projection: Projection;
  /** The fields of the output batches, if the node may process column batches. */
  readonly batchFields?: readonly Field[];
}

export interface WindowNode extends BaseNode<"window"> {
  readonly window: WindowSpec;
  /**
   * How many order columns a RANGE or ROWS window appends to each tuple, for a consumer that depends on the tuples'
   * order. The first is the arrival number: unique, except that a window without partitions gives IN_ORDER to every
   * tuple that is not older than an earlier one. The second is the tuple's own time.
   */
  readonly orderColumnCount: number;
  /** The conditions that were pushed below the window. */
  readonly pushedConditions: readonly Expression[];
  /** An UNBOUNDED window below a top-N retains only the tuples within the limit. `ranking` refers to `sortRow`. */
  readonly topN?: { readonly sortRow: readonly Expression[]; readonly ranking: Ranking };
}

/** ORDER BY with LIMIT, over rows that consist of the selected columns followed by the ORDER BY keys. */
export interface Ranking {
  readonly orderKeys: readonly SortKey[];
  /** One for each selected column, which makes the order total. */
  readonly tieBreakers: readonly SortKey[];
  readonly limit: number;
}

export interface SortKey {
  readonly column: number;
  readonly type: SqlType;
  readonly descending: boolean;
}

/** `conditions` and `projection` refer to the left input's columns followed by the right input's. */
export interface JoinNode extends BaseNode<"join"> {
  readonly joinType: "inner" | "left";
  readonly left: JoinInput;
  readonly right: JoinInput;
  readonly conditions: readonly Expression[];
  readonly projection: Projection;
  /** The left rows expire before the next instant and no consumer needs their retractions, so they are not indexed. */
  readonly isProbeOnly: boolean;
  /** If the right input's unique key replaces its index: the left columns to look up, in the order of that key. */
  readonly lookupColumns?: readonly number[];
}

export interface JoinInput {
  /** The columns that must equal the other input's. Empty for a cross join. */
  readonly keyColumns: readonly number[];
  readonly retractionMode: RetractionMode;
  /** The arrival number of an "inOrder" input whose rows can be inserted out of order. */
  readonly arrivalColumn?: number;
}

/** GROUP BY, or DISTINCT if there are no aggregates. An output row has the keys followed by the aggregates. */
export interface AggregateNode extends BaseNode<"aggregate"> {
  readonly keyColumns: readonly number[];
  readonly aggregates: readonly AggregateCall[];
  readonly retractionMode: RetractionMode;
  /** The positions of the order columns that the input's window appends. */
  readonly orderColumns: readonly number[];
  /** An UNBOUNDED or tumbling window that the node implements itself, by keeping groups instead of tuples. */
  readonly fusedWindow?: WindowSpec;
}

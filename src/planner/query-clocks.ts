import { foldName } from "../common/identifiers.ts";
import type { RangeWindowSpec } from "../cql/logical-plan.ts";
import type { PhysicalNode, PhysicalQuery } from "./physical-plan.ts";

/**
 * Queries whose timers change their results, and the queries that see those changes. When their streams are silent,
 * their time advances to their own deadlines, ahead of the time domain. Other queries still see the next tuples in order.
 */
export interface QueryClockPlan {
  /** The case-folded name of one of its queries. No other clock has it. */
  readonly name: string;
  /** Ascending. */
  readonly queryIndexes: readonly number[];
  /** Whether a query outputs rows because tuples have stopped, so that it must not wait for the end of an outage. */
  readonly reportsAbsence: boolean;
  readonly hasSlide: boolean;
}

/** A query that belongs to a clock. */
interface Member {
  readonly index: number;
  readonly query: PhysicalQuery;
  /** The inputs whose results change in silence. */
  readonly inputs: readonly Member[];
  readonly readers: Member[];
  readonly hasOwnTimers: boolean;
  /** These two include the windows of `inputs`. */
  readonly hasRange: boolean;
  readonly hasSlide: boolean;
}

/** `queryIndexes` are those of one time domain. */
export function planQueryClocks(queries: readonly PhysicalQuery[], queryIndexes: readonly number[]): QueryClockPlan[] {
  const remaining = new Set(findMembers(queries, queryIndexes));
  const clocks: QueryClockPlan[] = [];
  for (const first of remaining) {
    const component = findReachable([first], ({ inputs, readers }) => [...inputs, ...readers]);
    for (const member of component) remaining.delete(member);
    clocks.push(...planComponent(component));
  }
  return clocks;
}

function findMembers(queries: readonly PhysicalQuery[], queryIndexes: readonly number[]): Member[] {
  const members: Member[] = [];
  const changingByName = new Map<string, Member>();
  const relationNames = new Set(queryIndexes.flatMap((i) => (isStream(queries[i]) ? [] : queries[i].name)));
  for (const index of queryIndexes) {
    const query = queries[index];
    const inputs = query.inputs.flatMap((name) => changingByName.get(name) ?? []);
    const windows = getNodes(query).flatMap(getRangeWindows);
    const hasOwnTimers = windows.length > 0 || (query.kind === "select" && query.periods.length > 0);
    const keepsTupleTime = query.kind === "select" && query.keepsTupleTime;
    const ignoresExpiry =
      keepsTupleTime || (isMonotonic(query) && !query.inputs.some((name) => relationNames.has(name)));
    if (inputs.length === 0 && (!hasOwnTimers || ignoresExpiry)) continue;
    const hasRange = windows.some(({ slide }) => !slide) || inputs.some((input) => input.hasRange);
    const hasSlide = windows.some(({ slide }) => slide) || inputs.some((input) => input.hasSlide);
    const member: Member = { index, query, inputs, readers: [], hasOwnTimers, hasRange, hasSlide };
    members.push(member);
    for (const input of inputs) input.readers.push(member);
    // A lookup in a changing relation outputs a row only when a tuple arrives.
    if (!keepsTupleTime || inputs.some((input) => isStream(input.query))) changingByName.set(query.name, member);
  }
  return members;
}

/**
 * Returns one clock for a connected `component`, and a second for its absence queries if the rest need not advance with
 * them. A query that reads both parts then gets the rows of the rest late, so it must have no window that could omit them.
 */
function planComponent(component: ReadonlySet<Member>): QueryClockPlan[] {
  const absenceQueries = [...component].filter(
    ({ query, hasRange, hasSlide }) => hasRange && !hasSlide && isNegation(query),
  );
  const absenceInputs = findReachable(absenceQueries, ({ inputs }) => inputs);
  const early = findReachable(absenceInputs, ({ readers }) => readers);
  const rest = component.difference(early);
  const lateReaders = findReachable(rest, ({ readers }) => readers).intersection(early);
  if (early.size === 0 || rest.size === 0 || lateReaders.values().some(({ hasOwnTimers }) => hasOwnTimers))
    return [createClock(component, component, early.size > 0)];
  return [createClock(component, rest, false), createClock(early, early, true)];
}

/** The first of `candidates` names the clock. */
function createClock(
  members: ReadonlySet<Member>,
  candidates: ReadonlySet<Member>,
  reportsAbsence: boolean,
): QueryClockPlan {
  return {
    name: foldName(candidates.values().reduce((a, b) => (b.index < a.index ? b : a)).query.name),
    queryIndexes: Array.from(members, ({ index }) => index).sort((a, b) => a - b),
    reportsAbsence,
    hasSlide: members.values().some(({ hasSlide }) => hasSlide),
  };
}

/** The result includes `start`. */
function findReachable(start: Iterable<Member>, getNeighbors: (member: Member) => readonly Member[]): Set<Member> {
  const reached = new Set(start);
  for (const member of reached) for (const neighbor of getNeighbors(member)) reached.add(neighbor);
  return reached;
}

function isStream(query: PhysicalQuery): boolean {
  return query.kind === "call" || query.isStream;
}

function getNodes(query: PhysicalQuery): readonly PhysicalNode[] {
  return query.kind === "select" ? query.nodes : [];
}

function getRangeWindows(node: PhysicalNode): RangeWindowSpec[] {
  const window = node.kind === "window" ? node.window : node.kind === "aggregate" ? node.fusedWindow : undefined;
  return window?.kind === "range" ? [window] : [];
}

/** Whether the query is an ISTREAM in which no expiry can insert a row, such as a deduplication or an inner join. */
function isMonotonic(query: PhysicalQuery): boolean {
  const nodes = getNodes(query);
  return (
    nodes.at(-1)?.kind === "istream" &&
    nodes.every((node) => {
      if (getRangeWindows(node).some(({ slide }) => slide)) return false;
      if (node.kind === "join") return node.joinType === "inner";
      if (node.kind === "aggregate") return node.aggregates.length === 0;
      return ["scan", "filterProject", "window", "unionAll", "istream"].includes(node.kind);
    })
  );
}

/** Whether the query can produce a row because an input has none: DSTREAM, EXCEPT, LEFT JOIN or `HAVING COUNT(*) = 0`. */
function isNegation(query: PhysicalQuery): boolean {
  return getNodes(query).some((node, i, nodes) => {
    if (node.kind === "join") return node.joinType === "left" && !node.isProbeOnly;
    if (node.kind === "filterProject") return nodes[i - 1].kind === "defaultRow" && node.conditions.length > 0;
    return node.kind === "dstream" || node.kind === "except";
  });
}

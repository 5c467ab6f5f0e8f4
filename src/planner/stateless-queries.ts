import type { PhysicalQuery } from "./physical-plan.ts";

/** The stateless queries that read one stream, directly or through each other, as ascending query indexes. */
export interface StatelessQueries {
  readonly statelessIndexes: readonly number[];
  /** Those that no other kind of query reads, even indirectly. They can evaluate tuples in any order, on arrival. */
  readonly arrivalIndexes: readonly number[];
}

/** Returns an element for each of `streamNames`. */
export function findStatelessQueries(
  streamNames: readonly string[],
  queries: readonly PhysicalQuery[],
): StatelessQueries[] {
  const rootStreams = new Map(streamNames.map((name) => [name, name]));
  for (const query of queries) {
    const rootStream = isStateless(query) && rootStreams.get(query.inputs[0]);
    if (rootStream) rootStreams.set(query.name, rootStream);
  }
  const orderedNames = new Set<string>();
  for (const { name, inputs } of queries.toReversed()) {
    if (!rootStreams.has(name) || orderedNames.has(name)) for (const input of inputs) orderedNames.add(input);
  }
  const indexesByStream = Map.groupBy(queries.keys(), (i) => rootStreams.get(queries[i].name));
  return streamNames.map((name) => {
    const statelessIndexes = indexesByStream.get(name) ?? [];
    return { statelessIndexes, arrivalIndexes: statelessIndexes.filter((i) => !orderedNames.has(queries[i].name)) };
  });
}

function isStateless(query: PhysicalQuery): boolean {
  if (query.kind === "call" || !query.isStream) return false;
  return query.nodes.every(({ kind }) => kind === "scan" || kind === "filterProject");
}

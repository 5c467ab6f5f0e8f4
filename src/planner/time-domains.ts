import type { LogicalPlan } from "../cql/logical-plan.ts";

/** The members of a time domain, as ascending indexes into the plan's streams and queries. */
export interface TimeDomainPlan {
  readonly streamIndexes: readonly number[];
  readonly queryIndexes: readonly number[];
}

/** Returns the connected components of the query graph: streams that any query joins, even indirectly, share time. */
export function planTimeDomains({ streams, queries }: LogicalPlan): TimeDomainPlan[] {
  const components = new Map(streams.map(({ name }) => [name, [name]]));
  for (const { name, inputs } of queries) {
    const [component, ...merged] = new Set(inputs.map((input) => components.get(input) as string[]));
    for (const member of [name, ...merged.flat()]) {
      component.push(member);
      components.set(member, component);
    }
  }
  const streamIndexes = Map.groupBy(streams.keys(), (i) => components.get(streams[i].name));
  const queryIndexes = Map.groupBy(queries.keys(), (i) => components.get(queries[i].name));
  return Array.from(streamIndexes, ([component, indexes]) =>
    Object.freeze({ streamIndexes: indexes, queryIndexes: queryIndexes.get(component) ?? [] }),
  );
}

import type { LogicalPlan } from "../cql/logical-plan.ts";
import type { PhysicalPlan, PhysicalQuery } from "./physical-plan.ts";
import { PlanBuilder } from "./plan-builder.ts";
import { planQueryClocks } from "./query-clocks.ts";
import { planSelectQuery } from "./select.ts";
import { findStatelessQueries } from "./stateless-queries.ts";
import { planTimeDomains } from "./time-domains.ts";

/** `isEventTime` is indexed by stream. Planning runs in the server process, so it yields regularly. */
export function* createPhysicalPlan(plan: LogicalPlan, isEventTime: readonly boolean[]): Generator<void, PhysicalPlan> {
  const timeDomains = planTimeDomains(plan);
  const queriesWithReferenceStreams = new Set(
    timeDomains
      .filter(({ streamIndexes }) => new Set(streamIndexes.map((i) => isEventTime[i])).size > 1)
      .flatMap(({ queryIndexes }) => queryIndexes),
  );
  const fieldsByName = new Map([...plan.streams, ...plan.queries].map(({ name, fields }) => [name, fields]));
  const consumedNames = new Set(plan.queries.flatMap(({ inputs }) => inputs));
  const queries = new Map<string, PhysicalQuery>();
  for (const [index, query] of plan.queries.entries()) {
    const { kind, name, inputs } = query;
    if (kind === "call") {
      const inputFields = inputs.map((input) => fieldsByName.get(input) ?? []);
      const emitsOnFollowUp = inputs.some((input) => queries.get(input)?.emitsOnFollowUp);
      const hasConsumers = consumedNames.has(name);
      queries.set(name, Object.freeze({ ...query, inputFields, emitsOnFollowUp, hasConsumers }));
    } else {
      const builder = new PlanBuilder(queries, queriesWithReferenceStreams.has(index));
      queries.set(name, yield* planSelectQuery(builder, query));
    }
  }
  const physicalQueries = [...queries.values()];
  const streamNames = plan.streams.map(({ name }) => name);
  const statelessQueries = findStatelessQueries(streamNames, physicalQueries);
  return Object.freeze({
    streams: plan.streams.map((stream, i) => ({ ...stream, ...statelessQueries[i], isEventTime: isEventTime[i] })),
    queries: physicalQueries,
    timeDomains: timeDomains.map((domain) =>
      Object.freeze({
        ...domain,
        clocks: planQueryClocks(physicalQueries, domain.queryIndexes),
      }),
    ),
  });
}

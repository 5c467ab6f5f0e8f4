import { createLogicalPlan } from "../../src/cql/create-logical-plan.ts";
import type { LogicalPlan } from "../../src/cql/logical-plan.ts";
import { createPhysicalPlan } from "../../src/planner/create-physical-plan.ts";

function runToCompletion<T>(steps: Generator<void, T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Runs `createLogicalPlan` synchronously. */
export function planFile(...args: Parameters<typeof createLogicalPlan>) {
  return runToCompletion(createLogicalPlan(...args));
}

/** Runs `createPhysicalPlan` synchronously. By default all streams use event time. */
export function toPhysicalPlan(plan: LogicalPlan, isEventTime = plan.streams.map(() => true)) {
  return runToCompletion(createPhysicalPlan(plan, isEventTime));
}

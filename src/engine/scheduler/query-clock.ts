import type { Micros } from "../../types/value.ts";
import type { ExecutionObserver } from "../execution-observer.ts";
import type { QueryNode } from "./query-node.ts";
import { Timeline } from "./timeline.ts";

/** The first and the last timer that the tuples in a clock's windows require. `last` is before `next` if there is none. */
export interface ClockDeadlines {
  readonly next: Micros;
  readonly last: Micros;
}

/** Fires the timers of some queries ahead of their time domain, while that is silent. See `QueryClockPlan`. */
export class QueryClock extends Timeline {
  constructor(
    nodes: readonly QueryNode[],
    private readonly domain: Timeline,
    observer: ExecutionObserver,
    override readonly name: string,
  ) {
    super([], nodes, observer);
  }

  getDeadlines(): ClockDeadlines {
    let [next, last] = [Infinity, -Infinity];
    for (const { executor } of this.nodes) {
      next = Math.min(next, executor.getNextTimerTime());
      last = Math.max(last, executor.getLastDeadline?.() ?? -Infinity);
    }
    return { next, last };
  }

  override findNextInstant(): boolean {
    // The lead times differ if some of the queries have a second clock, or after a replacement has connected two clocks.
    const leadTime = this.nodes.reduce((time, node) => Math.min(time, node.leadTime), Infinity);
    this.time = Math.max(this.domain.time, leadTime);
    return this.domain.time > -Infinity && super.findNextInstant();
  }

  /** The inputs from outside the clock still have the rows of the time domain's last instant. */
  override readInputs(): undefined {
    for (const { inputs } of this.nodes) for (const { output } of inputs) output.clear();
  }

  override completeInstant(isReplaying: boolean): void {
    super.completeInstant(isReplaying);
    for (const node of this.nodes) node.leadTime = Math.max(node.leadTime, this.time);
  }
}

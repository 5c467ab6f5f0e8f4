import type { QueryCheckpoint } from "../../persistence/codecs/checkpoint.ts";
import type { Micros } from "../../types/value.ts";
import type { ExecutionObserver } from "../execution-observer.ts";
import type { QueryInput } from "../executors/query-executor.ts";
import { LateTupleCollector } from "./late-tuple-collector.ts";
import { QueryClock } from "./query-clock.ts";
import { collectOutput, type QueryNode, selectNodes } from "./query-node.ts";
import { NO_NODES, type NodeSet, type StreamRouter } from "./stream-router.ts";
import { Timeline } from "./timeline.ts";

/** The timeline of connected streams and queries, in time order. It omits what a query has evaluated on arrival. */
export class TimeDomain extends Timeline {
  readonly clocks: readonly QueryClock[];
  readonly lateTuples: LateTupleCollector;
  /** For each router: the nodes that `activeNodes` omits. */
  readonly #evaluatedNodes: NodeSet[];
  /** The routers whose tuples in `nextInstant` were not all evaluated on arrival by the same nodes. */
  #mixedRouters: StreamRouter[] = [];

  constructor(
    readonly routers: readonly StreamRouter[],
    nodes: readonly QueryNode[],
    clocks: readonly { name: string; nodes: readonly QueryNode[] }[],
    observer: ExecutionObserver,
  ) {
    const buffers = routers.map(({ buffer }) => buffer);
    super(buffers, nodes, observer, buffers[0].stream.name);
    this.clocks = clocks.map((clock) => new QueryClock(clock.nodes, this, observer, clock.name));
    this.lateTuples = new LateTupleCollector(buffers, nodes);
    this.#evaluatedNodes = routers.map(() => NO_NODES);
  }

  /** Returns the time of the last instant of `node`, or -Infinity before the first. */
  getQueryTime(node: QueryNode): Micros {
    return Math.max(this.time, node.leadTime);
  }

  /** A query that is new, or that has a new input, must not be behind the rows that it reads. */
  restoreLeadTimes(savedQueries: ReadonlyMap<string, QueryCheckpoint>): void {
    const upstreamByInput = new Map<QueryInput, { outputLeadTime: Micros; isStream: boolean }>();
    for (const node of this.nodes) {
      const { name, plan, inputs, executor, collector } = node;
      let [leadTime, streamLeadTime] = [savedQueries.get(name)?.leadTime ?? -Infinity, -Infinity];
      for (const { outputLeadTime, isStream } of inputs.flatMap((input) => upstreamByInput.get(input) ?? [])) {
        leadTime = Math.max(leadTime, outputLeadTime);
        if (isStream) streamLeadTime = Math.max(streamLeadTime, outputLeadTime);
      }
      node.leadTime = leadTime;
      const outputLeadTime = plan.kind === "select" && plan.keepsTupleTime ? streamLeadTime : leadTime;
      upstreamByInput.set(executor, { outputLeadTime, isStream: collector !== undefined });
    }
  }

  override evaluateVectorized(): number {
    return this.routers[0].hasEvaluatedBatches ? 0 : super.evaluateVectorized();
  }

  override stepQueries(isReplaying: boolean, startIndex = 0): Promise<void> | undefined {
    if (startIndex === 0) for (let i = 0; i < this.routers.length; i++) this.#updateActiveNodes(i);
    return super.stepQueries(isReplaying, startIndex);
  }

  #updateActiveNodes(routerIndex: number): void {
    const router = this.routers[routerIndex];
    const { segments, segmentCount } = router.buffer;
    if (segmentCount === 0) return;
    let evaluated = router.getEvaluatedNodes(segments[0].source.entry);
    for (let i = 1; i < segmentCount; i++) {
      const other = router.getEvaluatedNodes(segments[i].source.entry);
      if (other === evaluated) continue;
      evaluated = evaluated.union(other);
      if (this.#mixedRouters.at(-1) !== router) this.#mixedRouters.push(router);
    }
    if (evaluated === this.#evaluatedNodes[routerIndex]) return;
    this.#evaluatedNodes[routerIndex] = evaluated;
    this.activeNodes = selectNodes(this.nodes, (node) => !this.#evaluatedNodes.some((nodes) => nodes.has(node)));
  }

  override completeInstant(isReplaying: boolean): void {
    super.completeInstant(isReplaying);
    const { kind, time, tupleTime } = this.nextInstant;
    if (kind !== "arrival") return;
    for (const node of this.activeNodes) {
      if (tupleTime < time || tupleTime < node.leadTime) this.lateTuples.addOmittedTuples(node);
    }
    this.lateTuples.completeInstant(isReplaying);
    if (this.#mixedRouters.length === 0) return;
    if (!isReplaying) for (const router of this.#mixedRouters) this.#evaluateBySegment(router);
    this.#mixedRouters = [];
  }

  /** Gives each omitted node the tuples that it has not evaluated on arrival. It is stateless, so it needs no instant. */
  #evaluateBySegment(router: StreamRouter): void {
    const { buffer } = router;
    const omitted = this.#evaluatedNodes[this.routers.indexOf(router)];
    for (const segment of buffer.segments.slice(0, buffer.segmentCount)) {
      const missing = omitted.difference(router.getEvaluatedNodes(segment.source.entry));
      buffer.stream.output.clear();
      buffer.readSegment(segment);
      for (const node of selectNodes(this.nodes, (candidate) => missing.has(candidate))) {
        this.observer.beginQuery(node.index);
        node.executor.step(this.time);
        collectOutput(node);
      }
    }
  }
}

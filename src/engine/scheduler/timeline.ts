import { EvaluationError } from "../../common/errors.ts";
import type { Micros } from "../../types/value.ts";
import type { ExecutionObserver } from "../execution-observer.ts";
import { VectorizedExecutor } from "../executors/vectorized-executor.ts";
import { createSchedule, getPreviousTime, type Schedule } from "../time-arithmetic.ts";
import { GapGuard } from "./gap-guard.ts";
import { collectOutput, type QueryNode } from "./query-node.ts";
import type { ReorderBuffer } from "./reorder-buffer.ts";

/**
 * - arrival: has tuples. They are late if their own time is before that of the instant.
 * - timer: requested by a window or an RSTREAM.
 * - followUp: directly follows an instant of the same time, so that NOW windows expire.
 * - watermark: ends a time advance, and only tells the queries that the first instant of this time has passed.
 */
export type InstantKind = "arrival" | "timer" | "followUp" | "watermark";

/** Forms a sequence of instants from the tuples of `buffers` and the timers of `nodes`, and evaluates them. */
export class Timeline {
  /** The time of the last evaluated instant. */
  time: Micros = -Infinity;
  /** The instants up to and including this time are released. With Infinity, they end at the last tuple. */
  until: Micros = -Infinity;
  /** Set by `findNextInstant`. Mutated in place, so that an instant allocates nothing. */
  readonly nextInstant: { kind: InstantKind; time: Micros; tupleTime: Micros } = {
    kind: "watermark",
    time: 0,
    tupleTime: 0,
  };
  /** The nodes that `nextInstant` steps. */
  activeNodes: readonly QueryNode[];
  /** The streams whose timestamps create instants. */
  readonly #drivingStreams: readonly ReorderBuffer[];
  /** Processing-time streams in an event-time domain. Their tuples join the next instant, whatever their timestamps. */
  readonly #referenceStreams: readonly ReorderBuffer[];
  /** Their boundaries are instants, which need evaluation only while reference tuples are buffered. */
  readonly #schedules: readonly Schedule[];
  readonly #vectorizedExecutor: VectorizedExecutor | undefined;
  readonly #gapGuard: GapGuard;
  #jumpTarget: Micros | undefined;

  constructor(
    readonly buffers: readonly ReorderBuffer[],
    readonly nodes: readonly QueryNode[],
    protected readonly observer: ExecutionObserver,
    /** Identifies the timeline in a checkpoint. One that has only arrival instants needs none. */
    readonly name?: string,
  ) {
    const eventTimeStreams = buffers.filter(({ stream }) => stream.isEventTime);
    this.activeNodes = nodes;
    this.#drivingStreams = eventTimeStreams.length > 0 ? eventTimeStreams : buffers;
    this.#referenceStreams = buffers.filter((buffer) => !this.#drivingStreams.includes(buffer));
    this.#schedules = nodes.flatMap(({ plan }) => (plan.kind === "select" ? plan.periods.map(createSchedule) : []));
    const isVectorizable = nodes.every(({ executor }) => executor.stepBatch);
    this.#vectorizedExecutor = isVectorizable ? new VectorizedExecutor(buffers[0], nodes) : undefined;
    this.#gapGuard = new GapGuard(this, observer);
  }

  /** Returns the time of the next buffered tuple or timer, or Infinity. */
  getNextInstantTime(): Micros {
    return Math.min(this.#getNextArrivalTime(), this.getNextTimerTime(false));
  }

  #getNextArrivalTime(): Micros {
    let time = Infinity;
    for (const buffer of this.#drivingStreams) time = Math.min(time, buffer.getNextTime());
    return time;
  }

  /** Returns `this.time` if a query requests a follow-up instant. */
  getNextTimerTime(ignoresPeriods: boolean): Micros {
    let time = Infinity;
    if (this.time === -Infinity) return time;
    for (const { executor, leadTime } of this.activeNodes) {
      const timerTime = executor.getNextTimerTime(ignoresPeriods);
      time = Math.min(time, timerTime <= leadTime ? this.time : timerTime);
    }
    if (this.#referenceStreams.length === 0 || !this.#referenceStreams.some(hasTuples)) return time;
    for (const schedule of this.#schedules) time = Math.min(time, schedule.getNextBoundary(this.time));
    return time;
  }

  /** Sets `nextInstant`, and returns false if no further instant is released. */
  findNextInstant(): boolean {
    const until = this.#jumpTarget ?? this.until;
    const timerTime = this.getNextTimerTime(this.#jumpTarget !== undefined);
    if (timerTime <= this.time) return this.#setNextInstant("followUp", this.time);
    const arrivalTime = this.#getNextArrivalTime();
    if (until === Infinity && arrivalTime === Infinity) return false;
    if (arrivalTime <= until && arrivalTime <= timerTime) return this.#setNextInstant("arrival", arrivalTime);
    if (timerTime <= until) {
      return this.#setNextInstant(this.#referenceStreams.some(hasTuples) ? "arrival" : "timer", timerTime);
    }
    return this.time > -Infinity && this.time < until && this.#setNextInstant("watermark", until);
  }

  #setNextInstant(kind: InstantKind, tupleTime: Micros): true {
    this.nextInstant.kind = kind;
    this.nextInstant.time = Math.max(tupleTime, this.time);
    this.nextInstant.tupleTime = tupleTime;
    return true;
  }

  /** Throws if `nextInstant` is part of a gap between tuples that would output too many rows. */
  checkGap(): void {
    if (this.nextInstant.kind !== "timer") return;
    const arrivalTime = this.#getNextArrivalTime();
    this.#gapGuard.checkGap(Math.min(arrivalTime, this.until), arrivalTime);
  }

  /** Limits the remaining instants to those before the next tuple, without those of RSTREAM periods. */
  jumpGap(): void {
    this.#jumpTarget = Math.min(getPreviousTime(this.#getNextArrivalTime()), this.until);
  }

  /** Tries to evaluate `nextInstant` and later released instants in one pass. Returns their number, or 0. */
  evaluateVectorized(): number {
    const vectorized = this.#vectorizedExecutor;
    if (!vectorized || this.nextInstant.time !== this.buffers[0].getNextTime()) return 0;
    const tuples = vectorized.evaluateInstants(this.until);
    if (!tuples) return 0;
    const { batch, startRow, endRow } = tuples;
    const { times } = batch;
    this.time = times[endRow - 1];
    if (!this.buffers[0].stream.isEventTime) return endRow - startRow;
    let instantCount = 1;
    for (let row = startRow + 1; row < endRow; row++) if (times[row] !== times[row - 1]) instantCount++;
    return instantCount;
  }

  /** Moves the tuples of `nextInstant` to the streams' `output`. Returns a promise only if some are spilled. */
  readInputs(): Promise<void> | undefined {
    const { kind, time, tupleTime } = this.nextInstant;
    for (const buffer of this.#drivingStreams) buffer.beginInstant(tupleTime);
    for (const buffer of this.#referenceStreams) buffer.beginInstant(time);
    if (kind !== "arrival") return;
    for (const buffer of this.#drivingStreams) {
      if (buffer.hasSpilledTuples(tupleTime)) return buffer.loadSpilledTuples(tupleTime).then(() => this.readInputs());
    }
    for (const buffer of this.#referenceStreams) {
      if (buffer.hasSpilledTuples(Infinity)) return buffer.loadSpilledTuples(Infinity).then(() => this.readInputs());
    }
    for (const buffer of this.#referenceStreams) buffer.emitUntil(Infinity);
    if (this.#drivingStreams[0].stream.isEventTime) {
      for (const buffer of this.#drivingStreams) buffer.emitUntil(tupleTime);
    } else this.#drivingStreams.find((buffer) => buffer.getNextTime() <= time)?.emitNextArrival();
  }

  /** Steps `activeNodes` from `startIndex` on. Returns a promise only if an executor did. */
  stepQueries(isReplaying: boolean, startIndex = 0): Promise<void> | undefined {
    const nodes = this.activeNodes;
    for (let i = startIndex; i < nodes.length; i++) {
      const node = nodes[i];
      this.observer.beginQuery(node.index);
      const pending = node.executor.step(Math.max(this.nextInstant.time, node.leadTime), isReplaying);
      if (pending) return pending.then(() => this.stepQueries(isReplaying, i + 1));
    }
  }

  /** Like `stepQueries`, but without the `failedIndexes`, to which it adds each node that fails. */
  async stepQueriesExcept(failedIndexes: Set<number>): Promise<void> {
    for (const { index, executor, leadTime } of this.activeNodes) {
      this.observer.beginQuery(index);
      try {
        if (!failedIndexes.has(index)) await executor.step(Math.max(this.nextInstant.time, leadTime));
      } catch (error) {
        if (!(error instanceof EvaluationError)) throw error;
        failedIndexes.add(index);
      }
      if (failedIndexes.has(index)) executor.output.clear();
    }
  }

  /** Completes `nextInstant`, after every query has been stepped. A replay discards the output. */
  completeInstant(isReplaying: boolean): void {
    const { kind, time } = this.nextInstant;
    this.#gapGuard.completeInstant(kind, time);
    if (!isReplaying) for (const node of this.activeNodes) collectOutput(node);
    for (const node of this.activeNodes) node.stateRowCount = node.executor.getStateRowCount();
    this.time = time;
    this.consumeTuples();
  }

  /** Counts the tuples of `nextInstant` as evaluated. */
  consumeTuples(): void {
    for (const buffer of this.buffers) buffer.consumedCount += buffer.stream.output.rowCount;
  }
}

function hasTuples(buffer: ReorderBuffer): boolean {
  return buffer.getNextTime() < Infinity;
}

// MIN and MAX, as the minimum according to a comparator. There is one accumulator for each retraction mode.
import { LinkedListPool } from "../../collections/linked-list-pool.ts";
import { SortedMultimap } from "../../collections/sorted-multimap.ts";
import { SortedMultiset } from "../../collections/sorted-multiset.ts";
import { IN_ORDER } from "../../collections/time-ordered-queue.ts";
import type { Comparator, Value } from "../../types/value.ts";
import type { RetractableAccumulator, SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";

/** For append-only input. Stored format: the selected value, or NULL. */
export class ExtremumAccumulator implements SerializableAccumulator {
  readonly #extrema: Value[] = [];

  constructor(private readonly compare: Comparator) {}

  initGroup(group: number): void {
    this.#extrema[group] = null;
  }

  add(group: number, x: Value): void {
    const extremum = this.#extrema[group];
    if (extremum === null || this.compare(x, extremum) < 0) this.#extrema[group] = x;
  }

  getResult(group: number): Value {
    return this.#extrema[group];
  }

  save(group: number, write: ValueWriter): void {
    write(this.#extrema[group]);
  }

  load(group: number, read: ValueReader): void {
    this.#extrema[group] = read();
  }
}

/**
 * For retraction of the oldest value first. A value that a newer one supersedes can never become the result, so it is
 * discarded. Values that arrive out of order bypass the queue.
 */
export class MonotonicQueueAccumulator implements RetractableAccumulator {
  readonly #queues = new LinkedListPool();
  readonly #valuesByNode: Value[] = [];
  readonly #outOfOrder: SortedMultimap<Value>;

  constructor(private readonly compare: Comparator) {
    this.#outOfOrder = new SortedMultimap(compare);
  }

  initGroup(group: number): void {
    this.#queues.initList(group);
  }

  add(group: number, x: Value, arrival: Value): void {
    if (arrival !== IN_ORDER) {
      this.#outOfOrder.add(group, x);
      return;
    }
    const queues = this.#queues;
    while (queues.getLength(group) > 0 && this.compare(x, this.#valuesByNode[queues.getLast(group)]) < 0) {
      this.#removeNode(group, queues.getLast(group));
    }
    this.#valuesByNode[queues.append(group)] = x;
  }

  /** `x` is the oldest value, so it is the head of the queue unless the head has superseded it. */
  remove(group: number, x: Value, arrival: Value): void {
    if (arrival !== IN_ORDER) {
      this.#outOfOrder.remove(group, x);
      return;
    }
    const head = this.#queues.getFirst(group);
    if (this.compare(this.#valuesByNode[head], x) >= 0) this.#removeNode(group, head);
  }

  #removeNode(group: number, node: number): void {
    this.#queues.remove(group, node);
    this.#valuesByNode[node] = 0;
  }

  getResult(group: number): Value {
    const outOfOrder = this.#outOfOrder.getMin(group);
    if (this.#queues.getLength(group) === 0) return outOfOrder ?? null;
    const head = this.#valuesByNode[this.#queues.getFirst(group)];
    return outOfOrder !== undefined && this.compare(outOfOrder, head) < 0 ? outOfOrder : head;
  }
}

/** For retraction in any order. */
export class SortedValuesAccumulator implements RetractableAccumulator {
  protected readonly multisets: SortedMultiset<Value>[] = [];

  constructor(private readonly compare: Comparator) {}

  initGroup(group: number): void {
    this.multisets[group] = new SortedMultiset(this.compare);
  }

  add(group: number, x: Value): void {
    this.multisets[group].add(x);
  }

  remove(group: number, x: Value): void {
    this.multisets[group].remove(x);
  }

  getResult(group: number): Value {
    return this.multisets[group].size === 0 ? null : this.multisets[group].at(0);
  }
}

import type { RowBuffer } from "../columnar/row-buffer.ts";
import type { Comparator, Micros } from "../types/value.ts";
import type { Cells } from "./cells.ts";
import { PagedQueue, type TupleVisitor } from "./paged-queue.ts";
import { SortedMultiset } from "./sorted-multiset.ts";

/** Tuples are ordered by their own time, and then by arrival number. */
export interface TupleKey {
  readonly time: Micros;
  readonly arrival: number;
}

export const compareTupleKeys: Comparator<TupleKey> = (a, b) => a.time - b.time || a.arrival - b.arrival;

/** The arrival number of every tuple that is not older than an earlier one. These need no number of their own. */
export const IN_ORDER = 0;

interface OutOfOrderTuple extends TupleKey {
  readonly cells: Cells;
  /** The number of in-order tuples that were pushed before it. */
  readonly position: number;
}

/**
 * A priority queue of tuples. Those that arrive in time order take constant time in a FIFO queue, and the others take
 * logarithmic time in a tree. At equal times, an in-order tuple always arrived before an out-of-order one.
 */
export class TimeOrderedQueue {
  size = 0;
  /** The highest time that was ever pushed. */
  newestTime: Micros = -Infinity;
  readonly #inOrder: PagedQueue;
  readonly #outOfOrder = new SortedMultiset<OutOfOrderTuple>(compareTupleKeys);
  /** The oldest tuple of all, if it is out of order. */
  #outOfOrderHead: OutOfOrderTuple | undefined;
  #inOrderPushCount = 0;
  #lastArrival = IN_ORDER;

  constructor(readonly width: number) {
    this.#inOrder = new PagedQueue(width);
  }

  /** Returns Infinity if the queue is empty. */
  getOldestTime(): Micros {
    return this.#outOfOrderHead === undefined ? this.#inOrder.getOldestTime() : this.#outOfOrderHead.time;
  }

  getOldestArrival(): number {
    return this.#outOfOrderHead === undefined ? IN_ORDER : this.#outOfOrderHead.arrival;
  }

  /** Returns the tuple's arrival number. */
  push(cells: Cells, offset: number, time: Micros): number {
    this.size++;
    if (time < this.newestTime) return this.#pushOutOfOrder(cells, offset, time);
    this.newestTime = time;
    this.#inOrderPushCount++;
    this.#inOrder.push(cells, offset, time);
    return IN_ORDER;
  }

  #pushOutOfOrder(source: Cells, offset: number, time: Micros): number {
    const cells = source.slice(offset, offset + this.width);
    this.#outOfOrder.add({ time, arrival: ++this.#lastArrival, cells, position: this.#inOrderPushCount });
    this.#updateHead();
    return this.#lastArrival;
  }

  /** Moves the oldest tuple to the first columns of a new row of `target`, and returns that row's offset. */
  shift(target: RowBuffer, weight: number): number {
    this.size--;
    return this.#outOfOrder.size === 0 ? this.#inOrder.shift(target, weight) : this.#shiftMerged(target, weight);
  }

  #shiftMerged(target: RowBuffer, weight: number): number {
    const head = this.#outOfOrderHead;
    const offset = head ? target.copyRow(head.cells, 0, weight, this.width) : this.#inOrder.shift(target, weight);
    if (head) this.#outOfOrder.remove(head);
    this.#updateHead();
    return offset;
  }

  #updateHead(): void {
    const oldest = this.#outOfOrder.size > 0 ? this.#outOfOrder.at(0) : undefined;
    this.#outOfOrderHead = oldest && oldest.time < this.#inOrder.getOldestTime() ? oldest : undefined;
  }

  forEachByTime(visit: TupleVisitor): void {
    this.#visitMerged(this.#outOfOrder.toArray(), (tuple, time) => tuple.time < time, visit);
  }

  forEachByArrival(visit: TupleVisitor): void {
    const tuples = this.#outOfOrder.toArray().sort((a, b) => a.arrival - b.arrival);
    const shiftCount = this.#inOrderPushCount - this.#inOrder.size;
    this.#visitMerged(tuples, (tuple, _time, index) => tuple.position <= shiftCount + index, visit);
  }

  /** `precedes` compares one of `tuples` with the in-order tuple that has `time` and `index`. */
  #visitMerged(
    tuples: readonly OutOfOrderTuple[],
    precedes: (tuple: OutOfOrderTuple, time: Micros, index: number) => boolean,
    visit: TupleVisitor,
  ): void {
    let next = 0;
    let index = 0;
    this.#inOrder.forEach((cells, offset, time) => {
      for (; next < tuples.length && precedes(tuples[next], time, index); next++) {
        visit(tuples[next].cells, 0, tuples[next].time);
      }
      visit(cells, offset, time);
      index++;
    });
    for (const { cells, time } of tuples.slice(next)) visit(cells, 0, time);
  }
}

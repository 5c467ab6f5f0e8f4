import type { Comparator } from "../types/value.ts";
import { NONE } from "./linked-list-pool.ts";

/** A binary min-heap of slots. It records each slot's index, so that it can remove any of them. */
export class IndexedHeap {
  readonly slots: number[] = [];
  /** By slot, its index in `slots`, or NONE. */
  readonly #indexes: number[] = [];

  constructor(private readonly compare: Comparator<number>) {}

  /** Inserts or removes `slot`. The first calls for new slots must come in ascending slot order, with no gaps. */
  setMembership(slot: number, isMember: boolean): void {
    if (slot === this.#indexes.length) this.#indexes.push(NONE);
    const index = this.#indexes[slot];
    if (isMember === (index !== NONE)) return;
    if (isMember) {
      this.#sift(slot, this.slots.push(slot) - 1);
      return;
    }
    const last = this.slots.pop() as number;
    this.#indexes[slot] = NONE;
    if (last !== slot) this.#sift(last, index);
  }

  /** Sifts `slot` up or down from the vacant index `start`. */
  #sift(slot: number, start: number): void {
    const { slots, compare } = this;
    let index = start;
    while (index > 0 && compare(slot, slots[(index - 1) >> 1]) < 0) index = this.#move((index - 1) >> 1, index);
    for (let child = 2 * index + 1; index >= start && child < slots.length; child = 2 * index + 1) {
      if (child + 1 < slots.length && compare(slots[child + 1], slots[child]) < 0) child++;
      if (compare(slots[child], slot) >= 0) break;
      index = this.#move(child, index);
    }
    slots[index] = slot;
    this.#indexes[slot] = index;
  }

  /** Returns `from`, which is now vacant. */
  #move(from: number, to: number): number {
    this.slots[to] = this.slots[from];
    this.#indexes[this.slots[to]] = to;
    return from;
  }
}

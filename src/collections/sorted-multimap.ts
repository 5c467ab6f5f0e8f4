import type { Comparator } from "../types/value.ts";
import { SortedMultiset } from "./sorted-multiset.ts";

/** A sorted multiset for each integer key. A key without items takes no memory. */
export class SortedMultimap<T> {
  readonly #multisets = new Map<number, SortedMultiset<T>>();

  constructor(private readonly compare: Comparator<T>) {}

  add(key: number, item: T): void {
    this.#multisets.getOrInsertComputed(key, () => new SortedMultiset(this.compare)).add(item);
  }

  /** `key` must have an item that equals `item`. */
  remove(key: number, item: T): void {
    const multiset = this.#multisets.get(key) as SortedMultiset<T>;
    multiset.remove(item);
    if (multiset.size === 0) this.#multisets.delete(key);
  }

  /** Returns undefined if `key` has no items. */
  getMin(key: number): T | undefined {
    return this.#multisets.size === 0 ? undefined : this.#multisets.get(key)?.at(0);
  }
}

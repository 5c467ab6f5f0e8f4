import type { Comparator } from "../types/value.ts";

const MAX_NODE_ITEMS = 64;

/**
 * A multiset with insertion, removal and lookup by rank in logarithmic time. It is an order-statistic B+ tree whose
 * nodes are also instances of this class.
 */
export class SortedMultiset<T> {
  size = 0;
  /** In an internal node, these are separators: item `i` is ≥ the items of child `i`, and ≤ those of child `i + 1`. */
  #items: T[] = [];
  #children: SortedMultiset<T>[] | undefined;

  constructor(private readonly compare: Comparator<T>) {}

  /** `rank` is 0-based. */
  at(rank: number): T {
    if (this.#children === undefined) return this.#items[rank];
    let index = 0;
    let childRank = rank;
    while (childRank >= this.#children[index].size) childRank -= this.#children[index++].size;
    return this.#children[index].at(childRank);
  }

  add(item: T): void {
    this.#insert(item);
    if (this.#items.length <= MAX_NODE_ITEMS) return;
    const [separator, upper] = this.#split();
    const lower = this.#createNode(this.#items, this.#children);
    this.#items = [separator];
    this.#children = [lower, upper];
    this.size += upper.size;
  }

  /** Removes one occurrence of `item`, and returns whether there was one. */
  remove(item: T): boolean {
    const items = this.#items;
    const children = this.#children;
    let index = this.#findLowerBound(item);
    if (children === undefined) {
      if (index === items.length || this.compare(items[index], item) !== 0) return false;
      for (; index < items.length - 1; index++) items[index] = items[index + 1];
      items.pop();
    } else {
      // Equal items can be on both sides of a separator.
      while (!children[index].remove(item)) {
        if (index === items.length || this.compare(items[index], item) !== 0) return false;
        index++;
      }
      if (children[index].size === 0) this.#removeChild(children, index);
    }
    this.size--;
    return true;
  }

  #removeChild(children: SortedMultiset<T>[], index: number): void {
    children.splice(index, 1);
    this.#items.splice(Math.max(0, index - 1), 1);
    if (children.length > 1) return;
    this.#items = children[0].#items;
    this.#children = children[0].#children;
  }

  #insert(item: T): void {
    const items = this.#items;
    const index = this.#findLowerBound(item);
    this.size++;
    if (this.#children === undefined) {
      // A loop is faster than `splice` on arrays this short.
      for (let i = items.length; i > index; i--) items[i] = items[i - 1];
      items[index] = item;
      return;
    }
    const child = this.#children[index];
    child.#insert(item);
    if (child.#items.length <= MAX_NODE_ITEMS) return;
    const [separator, upper] = child.#split();
    items.splice(index, 0, separator);
    this.#children.splice(index + 1, 0, upper);
  }

  /** Moves the upper half of this node to a new node. */
  #split(): [separator: T, upper: SortedMultiset<T>] {
    const upper = this.#createNode(this.#items.splice(MAX_NODE_ITEMS / 2), this.#children?.splice(MAX_NODE_ITEMS / 2));
    this.size -= upper.size;
    return [this.#children ? (this.#items.pop() as T) : upper.#items[0], upper];
  }

  #createNode(items: T[], children: SortedMultiset<T>[] | undefined): SortedMultiset<T> {
    const node = new SortedMultiset(this.compare);
    node.#items = items;
    node.#children = children;
    node.size = children?.reduce((sum, child) => sum + child.size, 0) ?? items.length;
    return node;
  }

  /** Returns the first index whose item is ≥ `item`. `binarySearch` needs a closure, which slows MIN by about 10%. */
  #findLowerBound(item: T): number {
    let low = 0;
    let high = this.#items.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.compare(this.#items[middle], item) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  toArray(): T[] {
    return this.#children?.flatMap((child) => child.toArray()) ?? [...this.#items];
  }
}

/** The index that denotes no node or slot. */
export const NONE = -1;

/** Returns `array`, or a longer copy if `index` is out of bounds. It is off-heap, and half the size of an Array. */
export function ensureCapacity(index: number, array: Int32Array): Int32Array {
  if (index < array.length) return array;
  const grownArray = new Int32Array(2 * index + 8);
  grownArray.set(array);
  return grownArray;
}

// The fields of a list, and those of a node, are adjacent in memory to reduce cache misses.
const [FIRST, LAST, LENGTH, LIST_STRIDE] = [0, 1, 2, 3];
const [NEXT, PREVIOUS, NODE_STRIDE] = [0, 1, 2];

/**
 * Any number of doubly linked lists in two typed arrays. Lists and nodes are small integers, which the caller uses as
 * indexes into its own arrays. A new node reuses the index of a removed node if there is one.
 */
export class LinkedListPool {
  #lists: Int32Array = new Int32Array(0);
  #nodes: Int32Array = new Int32Array(0);
  #allocatedNodeCount = 0;
  /** The head of the removed nodes, which are linked by NEXT. */
  #firstFreeNode = NONE;

  /** Allocates `list`, which is initially empty. */
  initList(list: number): void {
    this.#lists = ensureCapacity(list * LIST_STRIDE + LENGTH, this.#lists);
  }

  getLength(list: number): number {
    return this.#lists[list * LIST_STRIDE + LENGTH];
  }

  /** `list` must not be empty. */
  getFirst(list: number): number {
    return this.#lists[list * LIST_STRIDE + FIRST];
  }

  getLast(list: number): number {
    return this.#lists[list * LIST_STRIDE + LAST];
  }

  /** Returns NONE for the last node. */
  getNext(node: number): number {
    return this.#nodes[node * NODE_STRIDE + NEXT];
  }

  /** Returns the new node. */
  append(list: number): number {
    let node = this.#firstFreeNode;
    if (node === NONE) {
      node = this.#allocatedNodeCount++;
      this.#nodes = ensureCapacity(node * NODE_STRIDE + PREVIOUS, this.#nodes);
    } else {
      this.#firstFreeNode = this.getNext(node);
    }
    this.#link(list, this.#lists[list * LIST_STRIDE + LENGTH]++ === 0 ? NONE : this.getLast(list), node);
    this.#link(list, node, NONE);
    return node;
  }

  remove(list: number, node: number): void {
    this.#link(list, this.#nodes[node * NODE_STRIDE + PREVIOUS], this.getNext(node));
    this.#nodes[node * NODE_STRIDE + NEXT] = this.#firstFreeNode;
    this.#firstFreeNode = node;
    this.#lists[list * LIST_STRIDE + LENGTH]--;
  }

  #link(list: number, previous: number, next: number): void {
    if (previous === NONE) this.#lists[list * LIST_STRIDE + FIRST] = next;
    else this.#nodes[previous * NODE_STRIDE + NEXT] = next;
    if (next === NONE) this.#lists[list * LIST_STRIDE + LAST] = previous;
    else this.#nodes[next * NODE_STRIDE + PREVIOUS] = previous;
  }
}

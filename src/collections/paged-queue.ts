import { RowBuffer } from "../columnar/row-buffer.ts";
import type { Micros } from "../types/value.ts";
import type { Cells } from "./cells.ts";

const CELLS_PER_PAGE = 4096;

export type TupleVisitor = (cells: Cells, offset: number, time: Micros) => void;

class Page extends RowBuffer {
  times: Micros[] = [];
  next: Page | undefined = undefined;

  /** Returns an empty page with the same capacity. Copying arrays is much faster than growing them. */
  cloneEmpty(): Page {
    const page = new Page(this.width);
    page.cells = this.cells.slice().fill(null);
    page.weights = this.weights.slice();
    page.times = this.times.slice();
    return page;
  }
}

/** A FIFO queue of timestamped tuples. It is a linked list of pages, so it grows and shrinks without copying. */
export class PagedQueue {
  size = 0;
  readonly #rowsPerPage: number;
  #head: Page;
  #tail: Page;
  /** The row of the oldest tuple in `#head`. */
  #headRow = 0;
  #freePage: Page | undefined;

  constructor(readonly width: number) {
    this.#rowsPerPage = Math.ceil(CELLS_PER_PAGE / (width + 1));
    this.#head = this.#tail = new Page(width);
  }

  /** Returns Infinity if the queue is empty. */
  getOldestTime(): Micros {
    return this.size === 0 ? Infinity : this.#head.times[this.#headRow];
  }

  push(cells: Cells, offset: number, time: Micros): void {
    if (this.#tail.rowCount === this.#rowsPerPage) {
      this.#tail = this.#tail.next = this.#freePage ?? this.#tail.cloneEmpty();
      this.#freePage = undefined;
    }
    this.#tail.times[this.#tail.rowCount] = time;
    this.#tail.copyRow(cells, offset, 1);
    this.size++;
  }

  /** Moves the oldest tuple to `target` with `weight`, and returns its offset there. */
  shift(target: RowBuffer, weight: number): number {
    const page = this.#head;
    const offset = target.copyRow(page.cells, this.#headRow * this.width, weight, this.width);
    this.size--;
    if (++this.#headRow === page.rowCount) this.#releasePage(page);
    return offset;
  }

  #releasePage(page: Page): void {
    this.#headRow = 0;
    page.clear();
    if (page.next === undefined) return;
    this.#head = page.next;
    page.next = undefined;
    this.#freePage = page;
  }

  forEach(visit: TupleVisitor): void {
    for (let page: Page | undefined = this.#head; page !== undefined; page = page.next) {
      for (let row = page === this.#head ? this.#headRow : 0; row < page.rowCount; row++) {
        visit(page.cells, row * this.width, page.times[row]);
      }
    }
  }
}

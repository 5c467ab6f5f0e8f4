import {
  type Cells,
  createCanonicalComparator,
  createIndexes,
  hasNull,
  isSameRow,
} from "../../../collections/cells.ts";
import { HashTable } from "../../../collections/hash-table.ts";
import { KeyedRowLists } from "../../../collections/keyed-row-lists.ts";
import { ensureCapacity, NONE } from "../../../collections/linked-list-pool.ts";
import { IN_ORDER } from "../../../collections/time-ordered-queue.ts";
import type { RowBuffer } from "../../../columnar/row-buffer.ts";
import type { JoinInput } from "../../../planner/physical-plan.ts";
import type { Comparator } from "../../../types/value.ts";

/** The rows of one join input, by key. */
export class JoinIndex extends KeyedRowLists {
  /** The entries that the last `probe` found. */
  readonly matches: number[] = [];
  /**
   * Whether the oldest row is retracted first, if at all. An in-order row is then the first of its list, because the
   * rows that were inserted before it are older.
   */
  readonly #isFifo: boolean;
  readonly #arrivalColumn: number;
  /** By arrival number, the entries of the rows that were inserted out of order. */
  readonly #outOfOrderEntries = new Map<number, number>();
  readonly #compare: Comparator<number>;
  /**
   * Unless `#isFifo`, a retraction finds its entry by all the row's values, and equal rows share an entry. The row that
   * starts a list is not stored here, so that a unique key costs one hash lookup instead of two.
   */
  readonly #rowTable: HashTable;
  readonly #entriesBySlot: number[] = [];
  #slotsByEntry: Int32Array = new Int32Array(0);

  constructor(width: number, { keyColumns, retractionMode, arrivalColumn }: JoinInput) {
    // No match reads the arrival number, so it is not stored if it is the last column.
    super(arrivalColumn === width - 1 ? width - 1 : width, keyColumns);
    this.#isFifo = retractionMode !== "anyOrder";
    this.#arrivalColumn = arrivalColumn ?? NONE;
    this.#compare = createCanonicalComparator(this.rows.cells, width);
    this.#rowTable = new HashTable(createIndexes(width));
  }

  /** Returns the row's entry. A row with a NULL key matches nothing, so it is not stored and gets NONE. */
  insert(cells: Cells, offset: number, weight: number): number {
    if (hasNull(cells, offset, this.keys.keyColumns)) return NONE;
    const list = this.findOrCreateList(cells, offset);
    const usesRowTable = !this.#isFifo && this.getLength(list) > 0;
    let entry = usesRowTable ? this.#findEntry(list, cells, offset) : NONE;
    if (entry !== NONE) {
      this.rows.weights[entry] += weight;
      return entry;
    }
    entry = this.appendRow(list, cells, offset, weight);
    const slot = usesRowTable ? this.#rowTable.findOrInsert(cells, offset) : NONE;
    if (usesRowTable) this.#entriesBySlot[slot] = entry;
    if (this.#isFifo) {
      const arrival = this.#getArrival(cells, offset);
      if (arrival !== IN_ORDER) this.#outOfOrderEntries.set(arrival, entry);
      return entry;
    }
    this.#slotsByEntry = ensureCapacity(entry, this.#slotsByEntry);
    this.#slotsByEntry[entry] = slot;
    return entry;
  }

  /** `weight` is negative. */
  retract(cells: Cells, offset: number, weight: number): void {
    const list = this.keys.find(cells, offset);
    if (list === NONE) return;
    const entry = this.#takeRetractedEntry(list, cells, offset);
    this.rows.weights[entry] += weight;
    if (this.rows.weights[entry] > 0) return;
    this.remove(list, entry);
    if (!this.#isFifo && this.#slotsByEntry[entry] !== NONE) this.#rowTable.delete(this.#slotsByEntry[entry]);
  }

  #takeRetractedEntry(list: number, cells: Cells, offset: number): number {
    if (!this.#isFifo) return this.getLength(list) === 1 ? this.getFirst(list) : this.#findEntry(list, cells, offset);
    const arrival = this.#getArrival(cells, offset);
    if (arrival === IN_ORDER) return this.getFirst(list);
    const entry = this.#outOfOrderEntries.get(arrival) as number;
    this.#outOfOrderEntries.delete(arrival);
    return entry;
  }

  #getArrival(cells: Cells, offset: number): number {
    return this.#arrivalColumn === NONE ? IN_ORDER : (cells[offset + this.#arrivalColumn] as number);
  }

  /** Applies changes that need not probe the other input. */
  applyChanges({ cells, weights, rowCount, width }: RowBuffer): void {
    for (let row = 0; row < rowCount; row++) {
      const mayBeUpdate = !this.#isFifo && weights[row] === -1 && row + 1 < rowCount && weights[row + 1] === 1;
      if (mayBeUpdate && this.#tryUpdateInPlace(cells, row * width)) row++;
      else if (weights[row] > 0) this.insert(cells, row * width, weights[row]);
      else this.retract(cells, row * width, weights[row]);
    }
  }

  /** A grouped relation changes by retracting a key's only row (at `offset`) and inserting the next row. */
  #tryUpdateInPlace(cells: Cells, offset: number): boolean {
    const { keys } = this;
    const { width, weights } = this.rows;
    const list = keys.find(cells, offset);
    if (list === NONE || this.getLength(list) > 1 || !keys.matchesKey(list, cells, offset + width)) return false;
    const entry = this.getFirst(list);
    if (weights[entry] > 1 || this.#slotsByEntry[entry] !== NONE) return false;
    for (let i = 0; i < width; i++) this.rows.cells[entry * width + i] = cells[offset + width + i];
    return true;
  }

  #findEntry(list: number, cells: Cells, offset: number): number {
    const first = this.getFirst(list);
    if (isSameRow(this.rows.cells, first * this.rows.width, cells, offset, this.rows.width)) return first;
    const slot = this.#rowTable.find(cells, offset);
    return slot === NONE ? NONE : this.#entriesBySlot[slot];
  }

  /** Stores in `matches` the entries whose key is in `columns` of the row at `offset`, and returns their count. */
  probe(cells: Cells, offset: number, columns: readonly number[]): number {
    const list = this.keys.find(cells, offset, columns);
    if (list === NONE) return 0;
    let count = 0;
    for (let entry = this.getFirst(list); entry !== NONE; entry = this.getNext(entry)) {
      this.matches[count++] = entry;
    }
    if (count > 1 && !this.#isFifo) {
      this.matches.length = count;
      this.matches.sort(this.#compare);
    }
    return count;
  }
}

import { RowBuffer } from "../columnar/row-buffer.ts";
import { type Cells, clearRow } from "./cells.ts";
import { HashTable } from "./hash-table.ts";
import { LinkedListPool } from "./linked-list-pool.ts";

/** A list of rows for each key, oldest first. A list is a slot in `keys`, and an entry is a row number in `rows`. */
export class KeyedRowLists extends LinkedListPool {
  size = 0;
  readonly keys: HashTable;
  /** A removed entry stays here with weight 0 until it is reused. */
  readonly rows: RowBuffer;

  constructor(width: number, keyColumns: readonly number[]) {
    super();
    this.keys = new HashTable(keyColumns);
    this.rows = new RowBuffer(width);
  }

  /** Returns the list for the key of the row at `offset`. If the list is new, the caller must append a row to it. */
  findOrCreateList(cells: Cells, offset: number): number {
    const list = this.keys.findOrInsert(cells, offset);
    this.initList(list);
    return list;
  }

  /** Appends the first `width` cells of the row at `offset`, and returns the new entry. */
  appendRow(list: number, cells: Cells, offset: number, weight: number, width = this.rows.width): number {
    const { rows } = this;
    const entry = this.append(list);
    if (entry === rows.rowCount) rows.addRow(0);
    rows.weights[entry] = weight;
    for (let i = 0; i < width; i++) rows.cells[entry * rows.width + i] = cells[offset + i];
    this.size++;
    return entry;
  }

  /** Removing a list's last entry deletes its key. */
  override remove(list: number, entry: number): void {
    super.remove(list, entry);
    this.rows.weights[entry] = 0;
    clearRow(this.rows.cells, entry, this.rows.width);
    this.size--;
    if (this.getLength(list) === 0) this.keys.delete(list);
  }
}

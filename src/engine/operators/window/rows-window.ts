import { createIndexes } from "../../../collections/cells.ts";
import type { RowBuffer } from "../../../columnar/row-buffer.ts";
import type { Micros } from "../../../types/value.ts";
import { FifoWindow } from "./fifo-window.ts";

/** ROWS: contains the newest `capacity` tuples. */
export class RowsWindow extends FifoWindow {
  /** The number of leading input rows that the last step did not insert. */
  #skippedCount = 0;

  constructor(
    input: RowBuffer,
    orderColumnCount: number,
    private readonly capacity: number,
  ) {
    super(input, orderColumnCount);
  }

  override step(_time: Micros, tupleTime: Micros): void {
    let excessCount = this.tuples.size + this.input.rowCount - this.capacity;
    for (; excessCount > 0 && this.tuples.getOldestTime() <= tupleTime; excessCount--) this.evictOldest();
    this.#skippedCount = Math.max(0, excessCount);
    this.insertTuples(tupleTime, this.#skippedCount);
  }

  /** A tuple that those of its own instant displace would not have been inserted on time either. */
  getOmittedRows(): number[] {
    return createIndexes(this.#skippedCount).slice(Math.max(0, this.input.rowCount - this.capacity));
  }
}

import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { Micros } from "../../types/value.ts";

/** Measures how far the rows of consecutive batches are out of time order. */
export class DisorderTracker {
  maxTime: Micros = -Infinity;
  /** The greatest distance of a row's time behind the highest time before it. */
  maxLateness: Micros = 0;

  observeBatch({ times, rowCount }: RecordBatch): void {
    let { maxTime, maxLateness } = this;
    for (let row = 0; row < rowCount; row++) {
      maxTime = Math.max(maxTime, times[row]);
      maxLateness = Math.max(maxLateness, maxTime - times[row]);
    }
    [this.maxTime, this.maxLateness] = [maxTime, maxLateness];
  }
}

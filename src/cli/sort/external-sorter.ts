import { setImmediate } from "node:timers/promises";
import { RecordBatch } from "../../columnar/record-batch.ts";
import { sortByTime } from "../../columnar/sort-by-time.ts";
import type { Field } from "../../types/value.ts";
import { getByteLength, splitBatch } from "./batch-size.ts";
import { mergeRuns } from "./merge-runs.ts";
import { SortedRun } from "./sorted-run.ts";

export interface SortLimits {
  /** The rows that are sorted in memory. A smaller input uses no file. */
  readonly bufferBytes: number;
  /** The unit in which a run is read. A merge holds one block of each run. */
  readonly blockBytes: number;
  /** This many runs are merged into one, which bounds the number of blocks and of open files. */
  readonly fanIn: number;
  /** The size of an output batch. */
  readonly batchBytes: number;
}

const DEFAULT_LIMITS: SortLimits = { bufferBytes: 2 ** 23, blockBytes: 2 ** 17, fanIn: 128, batchBytes: 2 ** 20 };

/** A stable external merge sort of rows by time. */
export class ExternalSorter {
  readonly #buffer: RecordBatch;
  /** In input order. `mergeCount` never increases along the array. */
  readonly #runs: SortedRun[] = [];

  constructor(
    fields: readonly Field[],
    private readonly limits = DEFAULT_LIMITS,
  ) {
    this.#buffer = new RecordBatch(fields);
  }

  /** Copies the rows of `batch`. */
  async addBatch(batch: RecordBatch): Promise<void> {
    this.#buffer.appendRange(batch, 0, batch.rowCount);
    if (getByteLength(this.#buffer) < this.limits.bufferBytes) return;
    this.#spillBuffer();
    const { fanIn, blockBytes } = this.limits;
    while (this.#runs.at(-fanIn)?.mergeCount === this.#runs[this.#runs.length - 1].mergeCount) {
      const runs = this.#runs.splice(-fanIn);
      const mergedRun = new SortedRun(runs[0].mergeCount + 1);
      for (const merged of this.#mergeRuns(runs)) {
        mergedRun.appendBatch(merged, blockBytes);
        // Lets signal handlers run.
        await setImmediate();
      }
      this.#runs.push(mergedRun);
    }
  }

  /** Returns all rows in non-empty batches. Call it once, after the last `addBatch`. */
  readSorted(): Generator<RecordBatch> {
    if (this.#runs.length === 0) return splitBatch(sortByTime(this.#buffer), this.limits.batchBytes);
    this.#spillBuffer();
    return this.#mergeRuns(this.#runs);
  }

  /** Ordered input extends the last run, so it needs no merge. */
  #spillBuffer(): void {
    if (this.#buffer.rowCount === 0) return;
    const sorted = sortByTime(this.#buffer);
    if (sorted.times[0] < (this.#runs.at(-1)?.lastTime ?? Infinity)) this.#runs.push(new SortedRun(0));
    this.#runs[this.#runs.length - 1].appendBatch(sorted, this.limits.blockBytes);
    this.#buffer.clear();
  }

  #mergeRuns(runs: readonly SortedRun[]): Generator<RecordBatch> {
    return mergeRuns(
      runs.map((run) => run.readBlocks()),
      this.limits.batchBytes,
    );
  }
}

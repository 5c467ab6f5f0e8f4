import { RecordBatch } from "../../columnar/record-batch.ts";
import { sortByTime } from "../../columnar/sort-by-time.ts";
import type { Micros } from "../../types/value.ts";
import { getByteLength } from "./batch-size.ts";

interface RunCursor {
  readonly blocks: Iterator<RecordBatch, undefined>;
  block: RecordBatch | undefined;
  nextRow: number;
}

/**
 * Merges sorted runs of non-empty blocks into sorted batches of about `batchBytes`. Rows of equal time are in the order
 * of `runs`. It holds one block of each run, and copies ranges of rows instead of comparing rows one by one.
 */
export function* mergeRuns(runs: readonly RunCursor["blocks"][], batchBytes: number): Generator<RecordBatch> {
  let cursors = runs.map((blocks): RunCursor => ({ blocks, block: blocks.next().value, nextRow: 0 }));
  let merged: RecordBatch | undefined;
  let capacity = 0;
  while (cursors.length > 0) {
    // No unread row of any run precedes the end of the block that ends first.
    const limiting = cursors.reduce((first, cursor) => (getEndTime(cursor) < getEndTime(first) ? cursor : first));
    const [endTime, limitingIndex] = [getEndTime(limiting), cursors.indexOf(limiting)];
    merged ??= new RecordBatch((limiting.block as RecordBatch).fields, capacity);
    for (const [index, cursor] of cursors.entries()) {
      const block = cursor.block as RecordBatch;
      // The limiting run's next block may have more rows at `endTime`, which precede those of later runs.
      const endRow = block.countRowsWhile((time) => (index <= limitingIndex ? time <= endTime : time < endTime));
      if (endRow <= cursor.nextRow) continue;
      merged.appendRange(block, cursor.nextRow, endRow);
      cursor.nextRow = endRow;
    }
    [limiting.block, limiting.nextRow] = [limiting.blocks.next().value, 0];
    if (!limiting.block) cursors = cursors.toSpliced(limitingIndex, 1);
    if (cursors.length > 0 && getByteLength(merged) < batchBytes) continue;
    capacity = merged.rowCount;
    yield sortByTime(merged);
    merged = undefined;
  }
}

function getEndTime({ block }: RunCursor): Micros {
  return block?.times[block.rowCount - 1] ?? Infinity;
}

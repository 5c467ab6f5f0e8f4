import type { RecordBatch } from "./record-batch.ts";

const RADIX = 1024;

/** Sorts stably by time. Returns `batch` itself if it is already sorted. */
export function sortByTime(batch: RecordBatch): RecordBatch {
  return isSorted(batch) ? batch : batch.gatherRows(computeSortOrder(batch.times.subarray(0, batch.rowCount)));
}

function isSorted({ times, rowCount }: RecordBatch): boolean {
  for (let row = 1; row < rowCount; row++) if (times[row - 1] > times[row]) return false;
  return true;
}

/** Returns the row indexes in time order. A radix sort is stable, and several times faster here than `sort`. */
function computeSortOrder(times: Float64Array): Uint32Array {
  let [min, max] = [Infinity, -Infinity];
  let order = new Uint32Array(times.length);
  for (let row = 0; row < order.length; row++) {
    order[row] = row;
    min = Math.min(min, times[row]);
    max = Math.max(max, times[row]);
  }
  // The radix sort needs exact differences from `min`, and enough rows to amortize its buckets.
  if (max - min > Number.MAX_SAFE_INTEGER || times.length < RADIX) {
    return order.sort((a, b) => times[a] - times[b] || a - b);
  }
  let sorted = new Uint32Array(order.length);
  const digits = new Uint16Array(order.length);
  for (let divisor = 1; divisor <= max - min; divisor *= RADIX) {
    const bucketStarts = new Uint32Array(RADIX + 1);
    for (let row = 0; row < order.length; row++) {
      digits[row] = ((times[row] - min) / divisor) & (RADIX - 1);
      bucketStarts[digits[row] + 1]++;
    }
    for (let digit = 1; digit < RADIX; digit++) bucketStarts[digit] += bucketStarts[digit - 1];
    for (let i = 0; i < order.length; i++) sorted[bucketStarts[digits[order[i]]]++] = order[i];
    [order, sorted] = [sorted, order];
  }
  return order;
}

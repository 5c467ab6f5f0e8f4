// The typed arrays that column vectors consist of, and their stored encoding.
export type ColumnBuffer = Int32Array | Float64Array;

/**
 * A buffer's elements, little-endian. If most elements repeat the previous one, as times do, it is run-length encoded
 * instead: one element for each run, and the 32-bit end row of each run.
 */
export type SerializedBuffer = Uint8Array | [runValues: Uint8Array, runEnds: Uint8Array];

/** A buffer with at most this many rows is never run-length encoded. */
const MAX_SHORT_BUFFER_ROWS = 32;
/** Run-length encoding saves too little if the average run is shorter. */
const MIN_AVERAGE_RUN_LENGTH = 4;
/** The number of short runs that are tolerated at the start of a buffer before the encoding is abandoned. */
const EXTRA_RUNS = 32;

export function serializeBuffer(buffer: ColumnBuffer, rowCount: number): SerializedBuffer {
  if (rowCount <= MAX_SHORT_BUFFER_ROWS) return toBytes(buffer, rowCount);
  const runEnds = new Int32Array(Math.ceil(rowCount / MIN_AVERAGE_RUN_LENGTH) + EXTRA_RUNS + 1);
  const runValues = allocateLike(buffer, runEnds.length);
  const runCount = findRuns(buffer, rowCount, runValues, runEnds);
  return runCount > 0 ? [toBytes(runValues, runCount), toBytes(runEnds, runCount)] : toBytes(buffer, rowCount);
}

/** Fills `runValues` and `runEnds`. Returns the number of runs, or 0 if they are too short. */
function findRuns(buffer: ColumnBuffer, rowCount: number, runValues: ColumnBuffer, runEnds: Int32Array): number {
  let runCount = 0;
  for (let row = 0; row < rowCount; runEnds[runCount++] = row) {
    if (runCount > row / MIN_AVERAGE_RUN_LENGTH + EXTRA_RUNS) return 0;
    const value = buffer[row++];
    runValues[runCount] = value;
    while (row < rowCount && buffer[row] === value) row++;
  }
  return runCount;
}

export function deserializeBuffer(serialized: SerializedBuffer, target: ColumnBuffer): void {
  if (!Array.isArray(serialized)) {
    copyFromBytes(serialized, target);
    return;
  }
  const runCount = serialized[1].length / Int32Array.BYTES_PER_ELEMENT;
  const [runValues, runEnds] = [allocateLike(target, runCount), new Int32Array(runCount)];
  copyFromBytes(serialized[0], runValues);
  copyFromBytes(serialized[1], runEnds);
  for (let run = 0, row = 0; run < runCount; run++) {
    const value = runValues[run];
    for (const end = runEnds[run]; row < end; row++) target[row] = value;
  }
}

export function growArray<T extends ColumnBuffer | Uint8Array>(array: T, capacity: number): T {
  const larger = allocateLike(array, capacity);
  larger.set(array);
  return larger;
}

/** Allocates a zeroed array of the same class as `array`. */
function allocateLike<T extends ColumnBuffer | Uint8Array>(array: T, length: number): T {
  return new (array.constructor as new (length: number) => T)(length);
}

// V8 allocates a typed array of up to 64 bytes on its heap, and reading its `buffer` moves it off-heap at a high cost.
// Short buffers are therefore copied through these views.
const scratchBytes = new Uint8Array(64);
const scratchFloats = new Float64Array(scratchBytes.buffer);
const scratchInts = new Int32Array(scratchBytes.buffer);

function toBytes(source: ColumnBuffer, elementCount: number): Uint8Array {
  const byteLength = elementCount * source.BYTES_PER_ELEMENT;
  if (byteLength > scratchBytes.length) return new Uint8Array(source.buffer, source.byteOffset, byteLength);
  const scratch = source instanceof Float64Array ? scratchFloats : scratchInts;
  for (let i = 0; i < elementCount; i++) scratch[i] = source[i];
  const bytes = Buffer.allocUnsafe(byteLength);
  for (let i = 0; i < byteLength; i++) bytes[i] = scratchBytes[i];
  return bytes;
}

function copyFromBytes(bytes: Uint8Array, target: ColumnBuffer): void {
  if (bytes.length > scratchBytes.length) {
    new Uint8Array(target.buffer, target.byteOffset).set(bytes);
    return;
  }
  for (let i = 0; i < bytes.length; i++) scratchBytes[i] = bytes[i];
  const scratch = target instanceof Float64Array ? scratchFloats : scratchInts;
  for (let i = 0; i < bytes.length / target.BYTES_PER_ELEMENT; i++) target[i] = scratch[i];
}

// Reads a relation in a runner, within limits that protect a runner which also evaluates its group.
import { serializeRelationChunk } from "../../columnar/relation-chunk.ts";
import type { RelationCursor } from "../../engine/executors/relation-cursor.ts";

export const MAX_INLINE_ROWS = 200_000;
const MAX_INLINE_MS = 250;
/** The limit on the size of the result, which shrinks with the runner's free memory. */
const INLINE_BYTES = { min: 2 ** 18, max: 2 ** 24 };
const BYTES_PER_CELL = 8;
/** A read needs several times the size of its result, for growing arrays, serialization and IPC. */
const FREE_BYTES_PER_RESULT_BYTE = 16;
const MAX_PART_BYTES = 2 ** 20;

/** Returns all rows, or undefined if that would stall evaluation or approach `maxMemoryBytes`. */
export function readInline(cursor: RelationCursor, maxMemoryBytes: number): Uint8Array[] | undefined {
  const availableBytes = (maxMemoryBytes - process.memoryUsage.rss()) / FREE_BYTES_PER_RESULT_BYTE;
  const maxBytes = Math.max(INLINE_BYTES.min, Math.min(INLINE_BYTES.max, availableBytes));
  if (cursor.maxRowCount > MAX_INLINE_ROWS || cursor.maxCellCount * BYTES_PER_CELL > maxBytes) return undefined;
  const deadline = performance.now() + MAX_INLINE_MS;
  const chunks = readChunks(cursor, maxBytes, () => performance.now() > deadline);
  return cursor.isDone ? chunks : undefined;
}

/** Returns the next chunks, which are none after the last row. */
export function readChunks(cursor: RelationCursor, maxBytes = MAX_PART_BYTES, shouldStop = () => false): Uint8Array[] {
  const chunks: Uint8Array[] = [];
  for (let byteCount = 0; !cursor.isDone && byteCount < maxBytes && !shouldStop();) {
    const bytes = serializeRelationChunk(cursor.readChunk(shouldStop));
    chunks.push(bytes);
    byteCount += bytes.length;
  }
  return chunks;
}

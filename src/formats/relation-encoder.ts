import { deserializeRelationChunk, type RelationChunk } from "../columnar/relation-chunk.ts";
import { encodeRelationRows } from "./encoder.ts";

const PART_BYTES = 2 ** 16;
const COMMA = Buffer.from(",");

/**
 * Encodes serialized `RelationChunk`s as comma-separated JSON objects, with one object for each copy of a row. It
 * yields parts of a bounded size, so the whole text is never in memory.
 */
export function* encodeRelation(chunks: readonly Uint8Array[]): Generator<Buffer, void> {
  let buffers: Buffer[] = [];
  let byteCount = 0;
  let separator = Buffer.alloc(0);
  for (const bytes of chunks) {
    for (const rows of encodeChunk(deserializeRelationChunk(bytes))) {
      buffers.push(separator, rows);
      separator = COMMA;
      byteCount += rows.length;
      if (byteCount < PART_BYTES) continue;
      yield Buffer.concat(buffers);
      [buffers, byteCount] = [[], 0];
    }
  }
  if (byteCount > 0) yield Buffer.concat(buffers);
}

/** Yields runs of one or more comma-separated rows. */
function* encodeChunk({ batch, weights }: RelationChunk): Generator<Buffer, void> {
  for (let startRow = 0, endRow = 0; startRow < batch.rowCount; startRow = endRow) {
    const weight = weights[endRow++] ?? 1;
    while (weight === 1 && endRow < batch.rowCount && (weights[endRow] ?? 1) === 1) endRow++;
    const rows = encodeRelationRows({ batch, startRow, endRow });
    if (weight === 1) {
      yield rows;
      continue;
    }
    const pattern = Buffer.concat([rows, COMMA]);
    const maxCopies = Math.min(weight, Math.ceil(PART_BYTES / pattern.length));
    const copies = Buffer.alloc(maxCopies * pattern.length, pattern);
    for (let remaining = weight; remaining > 0; remaining -= maxCopies) {
      yield copies.subarray(0, Math.min(remaining, maxCopies) * pattern.length - 1);
    }
  }
}

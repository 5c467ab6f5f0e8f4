import { RecordBatch } from "../../columnar/record-batch.ts";
import { RowBuffer } from "../../columnar/row-buffer.ts";
import { deserializeBatch, serializeBatch } from "../../columnar/serialization.ts";
import { callHistoryChunkCodec } from "../../persistence/codecs/call-history-chunk.ts";
import { decodeRecord, encodeRecord } from "../../persistence/codecs/codec.ts";
import type { Field, Micros } from "../../types/value.ts";

const CELLS_PER_CHUNK = 2 ** 18;

/** Records the calls since the last checkpoint when broken code is replaced, for the new code to replay. */
export class CallHistory {
  readonly #chunks: Uint8Array[] = [];
  #callTimes: Micros[] = [];
  #tupleCounts: number[] = [];
  #inputs: RecordBatch[] = [];
  #cellCount = 0;

  constructor(private readonly inputFields: readonly (readonly Field[])[]) {}

  recordCall(time: Micros, inputs: readonly RowBuffer[]): void {
    if (this.#callTimes.push(time) === 1) this.#inputs = this.inputFields.map((fields) => new RecordBatch(fields));
    for (const [i, rows] of inputs.entries()) {
      this.#tupleCounts.push(rows.rowCount);
      this.#inputs[i].appendRows(time, rows);
      this.#cellCount += rows.rowCount * rows.width;
    }
    if (this.#cellCount >= CELLS_PER_CHUNK) this.#sealChunk();
  }

  #sealChunk(): void {
    const inputs = this.#inputs.map(serializeBatch);
    const chunk = { callTimes: this.#callTimes, tupleCounts: this.#tupleCounts, inputs };
    this.#chunks.push(encodeRecord(callHistoryChunkCodec, chunk));
    [this.#callTimes, this.#tupleCounts, this.#inputs, this.#cellCount] = [[], [], [], 0];
  }

  /** Removes and returns all recorded calls. */
  drainChunks(): Uint8Array[] {
    if (this.#callTimes.length > 0) this.#sealChunk();
    return this.#chunks.splice(0);
  }
}

/** Yields the calls in `bytes`, a chunk of `CallHistory`. All calls reuse the same `inputs` buffers. */
export function* decodeCalls(bytes: Uint8Array): Iterable<{ time: Micros; inputs: RowBuffer[] }> {
  const chunk = decodeRecord(callHistoryChunkCodec, bytes);
  const cursors = chunk.inputs.map((batch) => ({ batch: deserializeBatch(batch), row: 0 }));
  const columns = chunk.inputs.map(({ fields }) => [...fields.keys()]);
  const inputs = columns.map(({ length }) => new RowBuffer(length));
  for (const [callIndex, time] of chunk.callTimes.entries()) {
    for (const [i, cursor] of cursors.entries()) {
      const endRow = cursor.row + chunk.tupleCounts[callIndex * cursors.length + i];
      inputs[i].clear();
      cursor.batch.readRows(cursor.row, endRow, columns[i], inputs[i]);
      cursor.row = endRow;
    }
    yield { time, inputs };
  }
}

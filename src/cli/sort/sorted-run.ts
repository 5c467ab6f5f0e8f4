import type { RecordBatch } from "../../columnar/record-batch.ts";
import {
  decodeMessagePack,
  deserializeBatch,
  encodeMessagePack,
  serializeBatch,
} from "../../columnar/serialization.ts";
import type { Micros } from "../../types/value.ts";
import { TemporaryFile } from "../temporary-file.ts";
import { splitBatch } from "./batch-size.ts";

/** Rows in time order, in a temporary file of serialized batches. */
export class SortedRun {
  lastTime: Micros = -Infinity;
  readonly #file = new TemporaryFile();
  readonly #blocks: { offset: number; length: number }[] = [];

  /** `mergeCount` is the number of merges that produced the run. */
  constructor(readonly mergeCount: number) {}

  /** Writes `batch`, which must be sorted and not precede `lastTime`, in blocks of about `blockBytes`. */
  appendBatch(batch: RecordBatch, blockBytes: number): void {
    for (const block of splitBatch(batch, blockBytes)) {
      const bytes = encodeMessagePack(serializeBatch(block));
      this.#blocks.push({ offset: this.#file.appendBytes(bytes), length: bytes.length });
    }
    this.lastTime = batch.times[batch.rowCount - 1];
  }

  /** Yields the blocks, and then closes the file. */
  *readBlocks(): Generator<RecordBatch, undefined> {
    for (const { offset, length } of this.#blocks) {
      yield deserializeBatch(decodeMessagePack(this.#file.readBytes(offset, length)));
    }
    this.#file.close();
  }
}

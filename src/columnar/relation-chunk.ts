import type { RecordBatch } from "./record-batch.ts";
import {
  decodeMessagePack,
  deserializeBatch,
  encodeMessagePack,
  type SerializedBatch,
  serializeBatch,
} from "./serialization.ts";

/** Consecutive rows of a relation. A row that occurs many times takes no more space than one that occurs once. */
export interface RelationChunk {
  readonly batch: RecordBatch;
  /** The number of copies of each row. Empty if it is 1 for all. */
  readonly weights: readonly number[];
}

export function serializeRelationChunk({ batch, weights }: RelationChunk): Uint8Array {
  return encodeMessagePack([serializeBatch(batch), weights.every((weight) => weight === 1) ? [] : weights]);
}

export function deserializeRelationChunk(bytes: Uint8Array): RelationChunk {
  const [batch, weights] = decodeMessagePack<[SerializedBatch, number[]]>(bytes);
  return { batch: deserializeBatch(batch), weights };
}

import { type Checkpoint, type CheckpointRecord, type ChunkLog, EMPTY_CHECKPOINT } from "./codecs/checkpoint.ts";
import { KEYS, LOGS } from "./codecs/keys.ts";
import type { GroupCommitter } from "./group-committer.ts";
import type { OutputCatalog } from "./output-catalog.ts";
import type { Transaction } from "./transaction.ts";

/** Chunks are synced in steps of this size, so that an ingest request does not wait for an entire checkpoint. */
const MAX_UNSYNCED_BYTES = 2 ** 21;

export interface PinnedCheckpoint extends Disposable {
  readonly record: CheckpointRecord;
}

/** Persists a group's latest checkpoint and its chunks. */
export class CheckpointStore {
  #unsyncedBytes = 0;
  readonly #pins = new Set<PinnedCheckpoint>();

  constructor(
    private readonly committer: GroupCommitter,
    private readonly outputs: Pick<OutputCatalog, "getHeads">,
    private record: CheckpointRecord = { checkpoint: EMPTY_CHECKPOINT, outputHeads: [] },
    private lastChunkPosition: number = 0,
  ) {}

  get latest(): Checkpoint {
    return this.record.checkpoint;
  }

  /** Whether a restore replays calls from before the checkpoint. A new checkpoint ends that. */
  get hasCallHistory(): boolean {
    return this.latest.queries.some(({ historyChunks }) => historyChunks.length > 0);
  }

  /** Returns the last row that the output log `logId` had at the checkpoint of `record`. */
  getOutputHead(logId: number, record = this.record): number {
    return record.outputHeads.find((head) => head.logId === logId)?.seq ?? 0;
  }

  /** Returns the last row of the output log `logId` that no replay needs. */
  getMaxTrimSeq(logId: number): number {
    return Math.min(...this.#getRequiredRecords().map((record) => this.getOutputHead(logId, record)));
  }

  /** Retains what a replay from the latest checkpoint needs, until the result is disposed. */
  pin(): PinnedCheckpoint {
    const pin: PinnedCheckpoint = { record: this.record, [Symbol.dispose]: () => void this.#pins.delete(pin) };
    this.#pins.add(pin);
    return pin;
  }

  #getRequiredRecords(): CheckpointRecord[] {
    return [this.record, ...Array.from(this.#pins, ({ record }) => record)];
  }

  async writeChunk(log: ChunkLog, bytes: Uint8Array): Promise<number> {
    const position = ++this.lastChunkPosition;
    const durable = this.committer.commit((transaction) => {
      transaction.append(log, position, bytes);
      transaction.put(KEYS.lastChunk, position);
    });
    this.#unsyncedBytes += bytes.length;
    if (this.#unsyncedBytes >= MAX_UNSYNCED_BYTES) {
      this.#unsyncedBytes = 0;
      await durable;
    }
    return position;
  }

  /** `checkpoint` must be at the latest progress. Trims the journal entries and chunks that no replay needs. */
  save(transaction: Transaction, checkpoint: Checkpoint): void {
    const findLastUnused = (positions: readonly number[]): number =>
      positions.reduce((through, position) => Math.min(through, position - 1), this.lastChunkPosition);
    this.record = { checkpoint, outputHeads: this.outputs.getHeads() };
    transaction.put(KEYS.checkpoint, this.record);
    const required = this.#getRequiredRecords().map((record) => record.checkpoint);
    const streams = required.flatMap((other) => other.streams);
    const queries = required.flatMap((other) => other.queries);
    transaction.trim(LOGS.journal, Math.min(...required.map((other) => other.firstRequiredEntry)) - 1);
    const stateChunks = [...streams, ...queries].flatMap((owner) => owner.stateChunks);
    const arrivalChunks = streams.flatMap((stream) => stream.arrivalChunks ?? []);
    transaction.trim(LOGS.stateChunks, findLastUnused(stateChunks.concat(arrivalChunks)));
    transaction.trim(LOGS.historyChunks, findLastUnused(queries.flatMap((query) => query.historyChunks)));
  }
}

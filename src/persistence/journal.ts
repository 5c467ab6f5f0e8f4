import { EventEmitter } from "node:events";
import { RecordBatch } from "../columnar/record-batch.ts";
import { serializeBatch } from "../columnar/serialization.ts";
import { sortByTime } from "../columnar/sort-by-time.ts";
import type { LogRecord } from "../store/store.ts";
import { encodeRecord } from "./codecs/codec.ts";
import { type JournalTuples, journalEntryCodec, type TimeAdvance } from "./codecs/journal-entry.ts";
import { KEYS, LOGS } from "./codecs/keys.ts";
import { createMissingRecordError, type GroupCommitter } from "./group-committer.ts";
import type { Participant, Transaction } from "./transaction.ts";

/** Limits both one read of the store and the cache. */
const MAX_READ_BYTES = 2 ** 22;
const RECORD_OVERHEAD_BYTES = 2 ** 12;
/** Consecutive batches of one stream with fewer rows share an entry, if they share a write. */
const MERGE_THRESHOLD_ROWS = 1000;
/** A larger batch is split into several entries of one write, so that sending one to the runner blocks only briefly. */
const MAX_CELLS_PER_ENTRY = 2 ** 18;

export type InputBatch = Omit<JournalTuples, "batch"> & { readonly batch: RecordBatch };

interface PendingEntry {
  readonly inputs: InputBatch[];
  timeAdvance: TimeAdvance | undefined;
}

/** A group's write-ahead log of accepted tuples and time advances. Emits `entriesSealed` when `sealedHead` grows. */
export class Journal extends EventEmitter<{ entriesSealed: [] }> implements Participant {
  /**
   * The last entry whose write has started. A runner may evaluate it before the sync ends, because the results go into
   * a later write, which happens only if this one succeeds.
   */
  sealedHead: number;
  #durableHead: number;
  #urgentHead = 0;
  readonly #pending: PendingEntry[] = [];
  /** The newest sealed entries, so that a runner that keeps up causes no store reads. */
  #cache: LogRecord[] = [];
  /** Whether another write of about the last one's size would overflow the cache. */
  #isCacheFull = false;

  constructor(
    private readonly committer: GroupCommitter,
    /** The last appended entry. */
    public head: number = 0,
  ) {
    super();
    this.sealedHead = head;
    this.#durableHead = head;
  }

  append(transaction: Transaction, input?: InputBatch, timeAdvance?: TimeAdvance): void {
    transaction.enlist(this);
    const last = this.#pending.at(-1);
    if (input && last?.inputs[0]?.stream === input.stream && isMergeable(last.inputs[0]) && isMergeable(input)) {
      // The merged batch is sorted, which is as if the concurrent requests had arrived in time order.
      last.inputs.push(input);
      last.timeAdvance = timeAdvance ?? last.timeAdvance;
      return;
    }
    const parts = input ? splitInput(input).map((part) => [part]) : [[]];
    for (const inputs of parts) {
      this.#pending.push({ inputs, timeAdvance: inputs === parts.at(-1) ? timeAdvance : undefined });
    }
    this.head += parts.length;
  }

  prepare(transaction: Transaction): void {
    const added = this.#pending.splice(0).map((entry) => ({ position: ++this.sealedHead, bytes: encodeEntry(entry) }));
    for (const { position, bytes } of added) transaction.append(LOGS.journal, position, bytes);
    transaction.put(KEYS.journalHead, this.sealedHead);
    this.#cache = [this.#cache.concat(added), added].find((records) => estimateBytes(records) < MAX_READ_BYTES) ?? [];
    this.#isCacheFull = estimateBytes(this.#cache) + 1.5 * estimateBytes(added) > MAX_READ_BYTES;
  }

  onWriteStarted(): void {
    this.emit("entriesSealed");
  }

  onCommitted(): void {
    this.#durableHead = this.sealedHead;
  }

  /** Dispatches the entries up to `head` to the runner without the batching delay. */
  requestImmediateDispatch(): void {
    this.#urgentHead = this.head;
  }

  /** Whether entries past position `after` are marked for immediate dispatch, or have left or will leave the cache. */
  hasUrgentEntries(after: number): boolean {
    return after < this.sealedHead && (after < this.#urgentHead || !this.#isCached(after + 1) || this.#isCacheFull);
  }

  #isCached(position: number): boolean {
    return this.#cache[0]?.position <= position;
  }

  /** Returns the next sealed entries past position `after`: at least one, if there is any. */
  async readEntries(after: number): Promise<LogRecord[]> {
    if (after >= this.sealedHead) return [];
    if (this.#isCached(after + 1)) return this.#cache.splice(0).filter(({ position }) => position > after);
    return this.readStoredEntries(after);
  }

  /** Like `readEntries`, but leaves the cache to the group's own runner. An entry past `after` must be sealed. */
  async readStoredEntries(after: number): Promise<LogRecord[]> {
    await this.committer.waitUntilDurable();
    const records = await this.committer.readLog(LOGS.journal, after, MAX_READ_BYTES);
    if (records[0]?.position !== after + 1) throw createMissingRecordError(LOGS.journal, after + 1);
    return records;
  }

  /** Under load a write is always running, and waiting for it would limit spilled batches to one for each sync. */
  async readEntry(position: number): Promise<Uint8Array> {
    if (position > this.#durableHead) await this.committer.waitUntilDurable();
    return this.committer.readRecord(LOGS.journal, position);
  }
}

function estimateBytes(records: readonly LogRecord[]): number {
  return records.reduce((sum, { bytes }) => sum + bytes.length + RECORD_OVERHEAD_BYTES, 0);
}

function splitInput(input: InputBatch): InputBatch[] {
  const { batch, isSingleInstant } = input;
  const maxRows = isSingleInstant ? batch.rowCount : Math.ceil(MAX_CELLS_PER_ENTRY / batch.fields.length);
  if (batch.rowCount <= maxRows) return [input];
  return Array.from({ length: Math.ceil(batch.rowCount / maxRows) }, (_, i) => ({
    ...input,
    batch: batch.slice(i * maxRows, Math.min(batch.rowCount, (i + 1) * maxRows)),
  }));
}

function isMergeable({ batch, isSingleInstant }: InputBatch): boolean {
  return !isSingleInstant && batch.rowCount < MERGE_THRESHOLD_ROWS;
}

function encodeEntry({ inputs, timeAdvance }: PendingEntry): Uint8Array {
  const tuples = inputs.length > 0 ? { ...inputs[0], batch: serializeBatch(mergeBatches(inputs)) } : undefined;
  return encodeRecord(journalEntryCodec, { tuples, timeAdvance });
}

function mergeBatches(inputs: readonly InputBatch[]): RecordBatch {
  if (inputs.length === 1) return inputs[0].batch;
  const merged = new RecordBatch(inputs[0].batch.fields, inputs.length);
  for (const { batch } of inputs) merged.appendRange(batch, 0, batch.rowCount);
  return sortByTime(merged);
}

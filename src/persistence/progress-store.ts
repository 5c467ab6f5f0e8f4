import { EventEmitter } from "node:events";
import { KEYS } from "./codecs/keys.ts";
import { INITIAL_POSITION, type Progress, type StreamProgress } from "./codecs/progress.ts";
import type { StreamState } from "./codecs/stream-state.ts";
import type { Participant, Transaction } from "./transaction.ts";

const INITIAL_PROGRESS: Progress = { position: INITIAL_POSITION, lastCompletedEntry: 0, streams: [], queries: [] };

/** Persists the position that the stored output has reached. Emits `committed` when a new position is durable. */
export class ProgressStore extends EventEmitter<{ committed: [] }> implements Participant {
  /** Unlike `committed`, this may not be durable yet. */
  latest: Progress;
  #writing = INITIAL_PROGRESS;
  #committedStreams: Map<string, StreamProgress> | undefined;

  constructor(public committed: Progress = INITIAL_PROGRESS) {
    super();
    this.latest = committed;
  }

  update(transaction: Transaction, progress: Progress): void {
    const lastCompletedEntry = Math.max(progress.lastCompletedEntry, this.latest.lastCompletedEntry);
    this.latest = { ...progress, lastCompletedEntry };
    transaction.enlist(this);
  }

  prepare(transaction: Transaction): void {
    this.#writing = this.latest;
    transaction.put(KEYS.progress, this.latest);
  }

  onCommitted(): void {
    this.committed = this.#writing;
    this.#committedStreams = undefined;
    this.emit("committed");
  }

  getCommittedStream(foldedName: string): StreamProgress | undefined {
    this.#committedStreams ??= new Map(this.committed.streams.map((stream) => [stream.name, stream]));
    return this.#committedStreams.get(foldedName);
  }

  /** Returns the number of accepted tuples whose evaluation is not yet committed. */
  getQueuedCount({ name, acceptedCount }: StreamState): number {
    return acceptedCount - (this.getCommittedStream(name)?.consumedCount ?? 0);
  }
}

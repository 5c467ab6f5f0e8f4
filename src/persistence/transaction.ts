import type { Mutation } from "../store/store.ts";
import { encodeRecord } from "./codecs/codec.ts";
import type { ValueKey } from "./codecs/keys.ts";

/** The hooks around the write of a transaction. Each runs once, however often the participant was enlisted. */
export interface Participant {
  /** Adds the changes that were buffered across callers. It must have no effect outside the participant. */
  prepare(transaction: Transaction): void;
  onWriteStarted?(): void;
  /** Makes the durable changes visible to readers. */
  onCommitted?(): void;
}

/** The changes of one atomic write. All `GroupCommitter.commit` calls that share the write add to one transaction. */
export class Transaction {
  readonly participants = new Set<Participant>();
  readonly #values = new Map<ValueKey<unknown>, unknown>();
  readonly #mutations: Mutation[] = [];
  #isActive = false;

  get isEmpty(): boolean {
    return this.participants.size + this.#values.size + this.#mutations.length === 0;
  }

  /** Changes are accepted only while `addChanges` runs, so an `await` cannot split them across two writes. */
  run(addChanges: (transaction: Transaction) => void): void {
    this.#isActive = true;
    try {
      addChanges(this);
    } finally {
      this.#isActive = false;
    }
  }

  /** `value` is encoded when the write starts, so repeated puts with the same `key` object make one mutation. */
  put<T>(key: ValueKey<T>, value: NoInfer<T>): void {
    this.#assertActive();
    this.#values.set(key as ValueKey<unknown>, value);
  }

  /** A put of the same name in this transaction takes precedence. */
  delete(name: string): void {
    this.#add({ kind: "delete", name });
  }

  append(log: string, position: number, bytes: Uint8Array): void {
    this.#add({ kind: "append", log, position, bytes });
  }

  trim(log: string, through: number): void {
    this.#add({ kind: "trim", log, through });
  }

  enlist(participant: Participant): void {
    this.#assertActive();
    this.participants.add(participant);
  }

  /** Completes the transaction, and returns its mutations. */
  prepare(): Mutation[] {
    for (const participant of this.participants) this.run(() => participant.prepare(this));
    for (const [{ name, codec }, value] of this.#values) {
      this.#mutations.push({ kind: "put", name, bytes: encodeRecord(codec, value) });
    }
    return this.#mutations;
  }

  #add(mutation: Mutation): void {
    this.#assertActive();
    this.#mutations.push(mutation);
  }

  #assertActive(): void {
    if (!this.#isActive) throw new Error("A transaction was used after its commit callback returned.");
  }
}

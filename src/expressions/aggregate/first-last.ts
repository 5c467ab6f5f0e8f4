// FIRST and LAST, which select a value by its tuple's own time and then by arrival. `sign` is 1 for FIRST, −1 for LAST.
import { LinkedListPool } from "../../collections/linked-list-pool.ts";
import { SortedMultimap } from "../../collections/sorted-multimap.ts";
import { SortedMultiset } from "../../collections/sorted-multiset.ts";
import { compareTupleKeys, IN_ORDER, type TupleKey } from "../../collections/time-ordered-queue.ts";
import type { Comparator, Micros, Value } from "../../types/value.ts";
import type { RetractableAccumulator, SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";

type KeyedValue = TupleKey & { readonly value: Value };

/** For append-only input. Stored format: the selected value or NULL, then its time (since state version 2). */
export class FirstLastAccumulator implements SerializableAccumulator {
  readonly #values: Value[] = [];
  readonly #times: Micros[] = [];

  constructor(private readonly sign: 1 | -1) {}

  initGroup(group: number): void {
    this.#values[group] = null;
    this.#times[group] = 0;
  }

  add(group: number, x: Value, _arrival: Value, time: Micros): void {
    const supersedes = this.sign > 0 ? time < this.#times[group] : time >= this.#times[group];
    if (!supersedes && this.#values[group] !== null) return;
    this.#values[group] = x;
    this.#times[group] = time;
  }

  getResult(group: number): Value {
    return this.#values[group];
  }

  save(group: number, write: ValueWriter): void {
    write(this.#values[group]);
    write(this.#times[group]);
  }

  /** Version 1 has no time, so no late tuple from before `version1Time` supersedes its value. */
  load(group: number, read: ValueReader, version1Time?: Micros): void {
    this.#values[group] = read();
    if (version1Time === undefined) this.#times[group] = read() as Micros;
    else this.#times[group] = this.sign > 0 ? -Infinity : version1Time;
  }
}

/** LAST, if the oldest value is retracted first. */
export class LastValueAccumulator extends FirstLastAccumulator implements RetractableAccumulator {
  readonly #counts: number[] = [];

  constructor() {
    super(-1);
  }

  override initGroup(group: number): void {
    super.initGroup(group);
    this.#counts[group] = 0;
  }

  override add(group: number, x: Value, arrival: Value, time: Micros): void {
    super.add(group, x, arrival, time);
    this.#counts[group]++;
  }

  remove(group: number): void {
    if (--this.#counts[group] === 0) this.initGroup(group);
  }
}

/** FIRST, if the oldest value is retracted first. */
export class FirstValueAccumulator implements RetractableAccumulator {
  readonly #queues = new LinkedListPool();
  readonly #valuesByNode: Value[] = [];
  readonly #timesByNode: Micros[] = [];
  readonly #outOfOrder = new SortedMultimap<KeyedValue>(compareTupleKeys);

  initGroup(group: number): void {
    this.#queues.initList(group);
  }

  add(group: number, value: Value, arrival: Value, time: Micros): void {
    if (arrival === IN_ORDER) {
      const node = this.#queues.append(group);
      this.#valuesByNode[node] = value;
      this.#timesByNode[node] = time;
    } else this.#outOfOrder.add(group, { time, arrival: arrival as number, value });
  }

  remove(group: number, value: Value, arrival: Value, time: Micros): void {
    if (arrival === IN_ORDER) {
      const head = this.#queues.getFirst(group);
      this.#queues.remove(group, head);
      this.#valuesByNode[head] = 0;
    } else this.#outOfOrder.remove(group, { time, arrival: arrival as number, value });
  }

  getResult(group: number): Value {
    const outOfOrder = this.#outOfOrder.getMin(group);
    if (this.#queues.getLength(group) === 0) return outOfOrder?.value ?? null;
    const head = this.#queues.getFirst(group);
    return outOfOrder && outOfOrder.time < this.#timesByNode[head] ? outOfOrder.value : this.#valuesByNode[head];
  }
}

/** For retraction in any order. */
export class SortedTuplesAccumulator implements RetractableAccumulator {
  readonly #multisets: SortedMultiset<KeyedValue>[] = [];
  readonly #compare: Comparator<KeyedValue>;

  constructor(sign: 1 | -1) {
    this.#compare = (a, b) => sign * compareTupleKeys(a, b);
  }

  initGroup(group: number): void {
    this.#multisets[group] = new SortedMultiset(this.#compare);
  }

  add(group: number, value: Value, arrival: Value, time: Micros): void {
    this.#multisets[group].add({ time, arrival: arrival as number, value });
  }

  remove(group: number, value: Value, arrival: Value, time: Micros): void {
    this.#multisets[group].remove({ time, arrival: arrival as number, value });
  }

  getResult(group: number): Value {
    return this.#multisets[group].size === 0 ? null : this.#multisets[group].at(0).value;
  }
}

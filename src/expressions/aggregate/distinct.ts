import { EvaluationError } from "../../common/errors.ts";
import type { Value } from "../../types/value.ts";
import type { RetractableAccumulator, SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";
import { readList, writeList } from "./accumulator.ts";

/** V8's limit on the size of a Map. */
const MAX_DISTINCT_VALUES = 2 ** 24;

/** Passes each distinct value to `inner` once. Stored format: the list of distinct values. */
export class DistinctAccumulator implements RetractableAccumulator, SerializableAccumulator {
  readonly #countsByGroup: Map<Value, number>[] = [];

  constructor(private readonly inner: RetractableAccumulator) {}

  initGroup(group: number): void {
    this.#countsByGroup[group] = new Map();
    this.inner.initGroup(group);
  }

  add(group: number, x: Value): void {
    const counts = this.#countsByGroup[group];
    const count = counts.get(x) ?? 0;
    if (count === 0 && counts.size === MAX_DISTINCT_VALUES) {
      const message = `A DISTINCT aggregate has over ${MAX_DISTINCT_VALUES} values in one group. Use a shorter window.`;
      throw new EvaluationError("EVALUATION_FAILED", message);
    }
    counts.set(x, count + 1);
    if (count === 0) this.inner.add(group, x, null, 0);
  }

  remove(group: number, x: Value): void {
    const counts = this.#countsByGroup[group];
    const count = (counts.get(x) as number) - 1;
    if (count > 0) counts.set(x, count);
    else counts.delete(x);
    if (count === 0) this.inner.remove(group, x, null, 0);
  }

  getResult(group: number): Value {
    return this.inner.getResult(group);
  }

  save(group: number, write: ValueWriter): void {
    writeList(write, [...this.#countsByGroup[group].keys()]);
  }

  load(group: number, read: ValueReader): void {
    for (const value of readList(read)) this.add(group, value);
  }
}

import type { Value } from "../../types/value.ts";
import type { RetractableAccumulator, SerializableAccumulator, ValueReader, ValueWriter } from "./accumulator.ts";

/** COUNT. Stored format: the count. */
export class CountAccumulator implements RetractableAccumulator, SerializableAccumulator {
  protected readonly counts: number[] = [];

  initGroup(group: number): void {
    this.counts[group] = 0;
  }

  add(group: number, _x: Value): void {
    this.counts[group]++;
  }

  remove(group: number, _x: Value): void {
    this.counts[group]--;
  }

  getResult(group: number): Value {
    return this.counts[group];
  }

  save(group: number, write: ValueWriter): void {
    write(this.counts[group]);
  }

  load(group: number, read: ValueReader): void {
    this.counts[group] = read() as number;
  }
}

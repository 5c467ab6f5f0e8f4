import { createIndexes } from "../../collections/cells.ts";
import { HashTable } from "../../collections/hash-table.ts";
import { RowBuffer } from "../../columnar/row-buffer.ts";
import type { Operator } from "./operator.ts";

/** Whether a row is in the result, given whether it is in each input. */
const MEMBERSHIP_RULES = {
  union: (left: boolean, right: boolean): boolean => left || right,
  except: (left: boolean, right: boolean): boolean => left && !right,
  intersect: (left: boolean, right: boolean): boolean => left && right,
};

/** UNION, EXCEPT or INTERSECT. */
export class SetOperator implements Operator {
  readonly output: RowBuffer;
  readonly #rows: HashTable;
  /** By input, and then by slot. */
  readonly #counts: readonly number[][] = [[], []];
  /** By slot, for a row that changed in this step: whether it was in the result before. */
  readonly #wasInResult: (boolean | undefined)[] = [];

  constructor(
    private readonly kind: keyof typeof MEMBERSHIP_RULES,
    private readonly inputs: readonly RowBuffer[],
  ) {
    this.output = new RowBuffer(inputs[0].width);
    this.#rows = new HashTable(createIndexes(inputs[0].width));
  }

  step(): void {
    const changedSlots: number[] = [];
    for (let side = 0; side < 2; side++) {
      const { cells, weights, rowCount, width } = this.inputs[side];
      for (let row = 0; row < rowCount; row++) {
        const slot = this.#rows.findOrInsert(cells, row * width);
        if (slot === this.#wasInResult.length) for (const counts of this.#counts) counts.push(0);
        if (this.#wasInResult[slot] === undefined) changedSlots.push(slot);
        this.#wasInResult[slot] ??= this.#isInResult(slot);
        this.#counts[side][slot] += weights[row];
      }
    }
    for (const slot of changedSlots) this.#emitChange(slot);
  }

  #isInResult(slot: number): boolean {
    return MEMBERSHIP_RULES[this.kind](this.#counts[0][slot] > 0, this.#counts[1][slot] > 0);
  }

  #emitChange(slot: number): void {
    const weight = Number(this.#isInResult(slot)) - Number(this.#wasInResult[slot]);
    if (weight !== 0) this.output.copyRow(this.#rows.cells, slot * this.output.width, weight);
    this.#wasInResult[slot] = undefined;
    if (this.#counts[0][slot] + this.#counts[1][slot] === 0) this.#rows.delete(slot);
  }

  getStateRowCount(): number {
    return this.#rows.size;
  }
}

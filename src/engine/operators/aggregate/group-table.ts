import type { Cells } from "../../../collections/cells.ts";
import { HashTable } from "../../../collections/hash-table.ts";
import { IN_ORDER } from "../../../collections/time-ordered-queue.ts";
import { CodeBuilder } from "../../../common/code-builder.ts";
import type {
  Accumulator,
  SerializableAccumulator,
  ValueReader,
  ValueWriter,
} from "../../../expressions/aggregate/accumulator.ts";
import { getAccumulatorFactories, getAggregateFunction } from "../../../expressions/aggregate/registry.ts";
import { compileExpression } from "../../../expressions/compiler.ts";
import type { AggregateCall } from "../../../expressions/expression.ts";
import type { AggregateNode } from "../../../planner/physical-plan.ts";
import type { Micros, Value } from "../../../types/value.ts";
import { readKeyedState, writeKeyedState } from "../../state/serializers.ts";
import { compileCell } from "../codegen.ts";

type AccumulatorUpdater = (group: number, cells: Cells, offset: number, weight: number, tupleTime: Micros) => void;

/** The keyed state of a GROUP BY. A group is a slot in `keys`. Its row has its keys and then its aggregates. */
export class GroupTable {
  readonly width: number;
  readonly keys: HashTable;
  /** By group. It is also the result of COUNT(*), which therefore has no accumulator. */
  readonly rowCounts: number[] = [];
  readonly #accumulators: readonly Accumulator[];
  readonly #updateAccumulators: AccumulatorUpdater;
  readonly #storeResults: (group: number, rowCount: number, cells: Value[], offset: number) => void;

  constructor({ keyColumns, aggregates, retractionMode, orderColumns }: AggregateNode) {
    this.width = keyColumns.length + aggregates.length;
    this.keys = new HashTable(keyColumns);
    const calls = aggregates.filter(({ args }) => args.length > 0);
    const accumulators = new Map(calls.map((call) => [call, getAccumulatorFactories(call)[retractionMode]()]));
    this.#accumulators = [...accumulators.values()];
    this.#updateAccumulators = compileUpdater(accumulators, orderColumns);
    const code = new CodeBuilder();
    const stores = aggregates.map((call, i) => {
      const result = accumulators.has(call)
        ? `${code.addConstant(accumulators.get(call))}.getResult(group)`
        : "rowCount";
      return `${compileCell(keyColumns.length + i)} = ${result};`;
    });
    this.#storeResults = code.build(`return (group, rowCount, cells, offset) => { ${stores.join("\n")} }`);
  }

  /**
   * Adds an input row to its group, or retracts it if `weight` is negative. Returns the group. `tupleTime` applies if
   * the row has no time column.
   */
  applyChange(cells: Cells, offset: number, weight: number, tupleTime: Micros): number {
    const group = this.keys.findOrInsert(cells, offset);
    // A reused slot needs no initialization, because its previous group left the accumulators empty.
    if (group === this.rowCounts.length) this.#initGroup(group);
    this.rowCounts[group] += weight;
    this.#updateAccumulators(group, cells, offset, weight, tupleTime);
    return group;
  }

  #initGroup(group: number): void {
    this.rowCounts[group] = 0;
    for (const accumulator of this.#accumulators) accumulator.initGroup(group);
  }

  /** Writes the row of `group` to `cells`, starting at `offset`. */
  computeRow(group: number, cells: Value[], offset: number): void {
    const { cells: keys, width } = this.keys;
    for (let i = 0; i < width; i++) cells[offset + i] = keys[group * width + i];
    this.#storeResults(group, this.rowCounts[group], cells, offset);
  }

  // The remaining methods require the retraction mode "never", in which groups are numbered in order of appearance.

  clear(): void {
    for (let group = 0; group < this.keys.size; group++) this.#initGroup(group);
    this.keys.clear();
  }

  saveState(write: ValueWriter): void {
    writeKeyedState(write, this.keys, (group) => {
      write(this.rowCounts[group]);
      for (const accumulator of this.#accumulators) (accumulator as SerializableAccumulator).save(group, write);
    });
  }

  restoreState(read: ValueReader, time: Micros, version: number): void {
    const version1Time = version === 1 ? time : undefined;
    readKeyedState(read, this.keys, (group) => {
      this.#initGroup(group);
      this.rowCounts[group] = read() as number;
      for (const accumulator of this.#accumulators as SerializableAccumulator[])
        accumulator.load(group, read, version1Time);
    });
  }
}

/** Generates a separate call site for each accumulator, so that each is monomorphic and V8 can inline it. */
function compileUpdater(
  accumulators: ReadonlyMap<AggregateCall, Accumulator>,
  orderColumns: readonly number[],
): AccumulatorUpdater {
  const code = new CodeBuilder();
  const updates = [...accumulators].map(([call, accumulator]) => {
    const usedColumns = orderColumns.slice(0, getAggregateFunction(call).orderColumnCount ?? 0);
    const [arrival = IN_ORDER, time = "tupleTime"] = usedColumns.map(compileCell);
    const [x, y = arrival] = call.args.map((arg) => compileExpression(arg, compileCell, code));
    return `{
      const x = ${x}, y = ${y}, accumulator = ${code.addConstant(accumulator)};
      if (x !== null && y !== null) {
        for (let remaining = weight; remaining > 0; remaining--) accumulator.add(group, x, y, ${time});
        for (let remaining = weight; remaining < 0; remaining++) accumulator.remove(group, x, y, ${time});
      }
    }`;
  });
  return code.build(`return (group, cells, offset, weight, tupleTime) => { ${updates.join("\n")} }`);
}

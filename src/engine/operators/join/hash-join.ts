import type { Cells } from "../../../collections/cells.ts";
import { NONE } from "../../../collections/linked-list-pool.ts";
import { RowBuffer } from "../../../columnar/row-buffer.ts";
import { CodeBuilder } from "../../../common/code-builder.ts";
import type { JoinNode } from "../../../planner/physical-plan.ts";
import { expandProjection } from "../../../planner/projection.ts";
import { type CellCompiler, compileConditions, compileEmit } from "../codegen.ts";
import type { Changelog, Operator } from "../operator.ts";
import { JoinIndex } from "./join-index.ts";
import { OutputCompactor } from "./output-compactor.ts";
import { UniqueKeyLookup } from "./unique-key-lookup.ts";

/** Emits the joined row if it satisfies the conditions, and returns whether it did. */
type PairEmitter = (left: Cells, leftOffset: number, right: Cells, rightOffset: number, weight: number) => boolean;
type PaddedEmitter = (left: Cells, leftOffset: number, weight: number) => void;

/** A symmetric hash join of two relations. LEFT JOIN pads a left row that has no match with NULLs. */
export class HashJoin implements Operator {
  readonly output: RowBuffer;
  readonly #isLeftJoin: boolean;
  readonly #isProbeOnly: boolean;
  readonly #leftChanges: RowBuffer;
  readonly #rightChanges: RowBuffer;
  readonly #leftKeys: readonly number[];
  readonly #rightKeys: readonly number[];
  readonly #leftIndex: JoinIndex;
  readonly #rightIndex: JoinIndex;
  /** Probe-only rows need only the current right relation. If this provides it, `#rightIndex` stays empty. */
  readonly #lookup: UniqueKeyLookup | undefined;
  readonly #compactor: OutputCompactor;
  readonly #emitPair: PairEmitter;
  readonly #emitPadded: PaddedEmitter;
  /** For a LEFT JOIN: by left entry, the number of matching right rows. */
  readonly #matchCounts: number[] = [];
  /** The left entries that gained a first match or lost their last in this step, and whether each was padded before. */
  readonly #wasPadded = new Map<number, boolean>();

  constructor(left: Changelog, right: Changelog, node: JoinNode) {
    const items = expandProjection(node.projection);
    const leftWidth = left.output.width;
    this.output = new RowBuffer(items.length);
    this.#compactor = new OutputCompactor(this.output);
    this.#isLeftJoin = node.joinType === "left";
    this.#isProbeOnly = node.isProbeOnly;
    this.#leftChanges = left.output;
    this.#rightChanges = right.output;
    // Copied into V8's small-integer array representation, as in HashTable.
    this.#leftKeys = (node.lookupColumns ?? node.left.keyColumns).map(Number);
    this.#rightKeys = node.right.keyColumns.map(Number);
    this.#leftIndex = new JoinIndex(leftWidth, node.left);
    this.#rightIndex = new JoinIndex(right.output.width, node.right);
    this.#lookup = node.lookupColumns && new UniqueKeyLookup(right);

    const paddedCell: CellCompiler = (i) => (i < leftWidth ? `left[leftOffset + ${i}]` : "null");
    const pairCell: CellCompiler = (i) => (i < leftWidth ? paddedCell(i) : `right[rightOffset + ${i - leftWidth}]`);
    const code = new CodeBuilder();
    const prelude = `const output = ${code.addConstant(this.output)};`;
    this.#emitPair = code.build(`${prelude} return (left, leftOffset, right, rightOffset, weight) => {
      if (!(${compileConditions(node.conditions, pairCell, code)})) return false;
      ${compileEmit(items, pairCell, code)}
      return true;
    }`);
    const paddedBody = compileEmit(items, paddedCell, code);
    this.#emitPadded = code.build(`${prelude} return (left, leftOffset, weight) => { ${paddedBody} }`);
  }

  /** Applies all retractions before any insertion, so that no inserted row is paired with a retracted one. */
  step(): void {
    this.#compactor.beginStep();
    if (!this.#isProbeOnly) this.#applyLeftChanges(-1);
    if (this.#leftIndex.size === 0) {
      if (!this.#lookup) this.#rightIndex.applyChanges(this.#rightChanges);
    } else {
      this.#applyRightChanges(-1);
      this.#applyRightChanges(1);
      if (this.#wasPadded.size > 0) this.#emitPaddingChanges();
    }
    this.#applyLeftChanges(1);
  }

  #applyLeftChanges(sign: 1 | -1): void {
    const { cells, weights, rowCount, width } = this.#leftChanges;
    for (let row = 0, offset = 0; row < rowCount; row++, offset += width) {
      const weight = weights[row];
      if (weight * sign < 0) continue;
      const matchCount = this.#joinLeftRow(cells, offset, weight);
      if (this.#isLeftJoin && matchCount === 0) this.#emitPadded(cells, offset, weight);
      if (this.#isProbeOnly) continue;
      if (sign < 0) {
        this.#leftIndex.retract(cells, offset, weight);
      } else {
        const entry = this.#leftIndex.insert(cells, offset, weight);
        if (this.#isLeftJoin && entry !== NONE) this.#matchCounts[entry] = matchCount;
      }
    }
  }

  /** Returns the number of matching right rows. */
  #joinLeftRow(cells: Cells, offset: number, weight: number): number {
    const index = this.#lookup ?? this.#rightIndex;
    const { rows, matches } = index;
    const candidateCount = index.probe(cells, offset, this.#leftKeys);
    let matchCount = 0;
    for (let i = 0; i < candidateCount; i++) {
      const copies = rows.weights[matches[i]];
      if (this.#emitPair(cells, offset, rows.cells, matches[i] * rows.width, weight * copies)) matchCount += copies;
    }
    this.#compactor.compactIfLarge();
    return matchCount;
  }

  #applyRightChanges(sign: 1 | -1): void {
    const { cells, weights, rowCount, width } = this.#rightChanges;
    for (let row = 0, offset = 0; row < rowCount; row++, offset += width) {
      const weight = weights[row];
      if (weight * sign < 0) continue;
      this.#joinRightRow(cells, offset, weight);
      if (sign < 0) this.#rightIndex.retract(cells, offset, weight);
      else this.#rightIndex.insert(cells, offset, weight);
    }
  }

  #joinRightRow(cells: Cells, offset: number, weight: number): void {
    const { rows, matches } = this.#leftIndex;
    const candidateCount = this.#leftIndex.probe(cells, offset, this.#rightKeys);
    for (let i = 0; i < candidateCount; i++) {
      const entry = matches[i];
      const isMatch = this.#emitPair(rows.cells, entry * rows.width, cells, offset, weight * rows.weights[entry]);
      if (isMatch && this.#isLeftJoin) this.#updateMatchCount(entry, weight);
    }
    this.#compactor.compactIfLarge();
  }

  #updateMatchCount(entry: number, change: number): void {
    const previous = this.#matchCounts[entry];
    this.#matchCounts[entry] += change;
    if (previous === 0 || previous + change === 0) this.#wasPadded.getOrInsert(entry, previous === 0);
  }

  #emitPaddingChanges(): void {
    const { cells, weights, width } = this.#leftIndex.rows;
    for (const [entry, wasPadded] of this.#wasPadded) {
      const isPadded = this.#matchCounts[entry] === 0;
      if (isPadded !== wasPadded) this.#emitPadded(cells, entry * width, isPadded ? weights[entry] : -weights[entry]);
    }
    this.#wasPadded.clear();
  }

  getStateRowCount(): number {
    return this.#leftIndex.size + this.#rightIndex.size;
  }
}

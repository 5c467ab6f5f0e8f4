import type { RowBuffer } from "../../../columnar/row-buffer.ts";

/** A smaller output takes little memory, so it is not worth the comparisons. */
const MIN_UNCOMPACTED_ROWS = 2 ** 20;

/**
 * Merges consecutive equal rows of a join's output into one weighted row. A join that projects few columns repeats
 * a row for each match, so one instant could otherwise need memory for the product of its inputs.
 */
export class OutputCompactor {
  #compactedRowCount = 0;

  constructor(private readonly rows: RowBuffer) {}

  beginStep(): void {
    this.#compactedRowCount = 0;
  }

  compactIfLarge(): void {
    if (this.rows.rowCount - this.#compactedRowCount >= MIN_UNCOMPACTED_ROWS) this.#compact();
  }

  #compact(): void {
    const { cells, weights, rowCount, width } = this.rows;
    let last = this.#compactedRowCount;
    for (let row = last + 1; row < rowCount; row++) {
      let column = 0;
      while (column < width && Object.is(cells[last * width + column], cells[row * width + column])) column++;
      if (column === width && weights[last] * weights[row] > 0) {
        weights[last] += weights[row];
      } else if (++last < row) {
        weights[last] = weights[row];
        for (let i = 0; i < width; i++) cells[last * width + i] = cells[row * width + i];
      }
    }
    this.rows.rowCount = this.#compactedRowCount = last + 1;
  }
}

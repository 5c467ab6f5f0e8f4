import { type Cells, hasNull } from "../../../collections/cells.ts";
import { RowBuffer } from "../../../columnar/row-buffer.ts";
import type { Changelog } from "../operator.ts";

/** Replaces the JoinIndex of a join's right input, if that relation can look up its own rows by the join key. */
export class UniqueKeyLookup {
  readonly rows: RowBuffer;
  readonly matches: readonly number[] = [0];

  constructor(private readonly relation: Changelog) {
    this.rows = new RowBuffer(relation.output.width);
  }

  /** Stores in `rows` the row whose key is in `columns` of the row at `offset`. Returns the match count: 0 or 1. */
  probe(cells: Cells, offset: number, columns: readonly number[]): number {
    this.rows.clear();
    if (!hasNull(cells, offset, columns)) this.relation.findRow?.(cells, offset, columns, this.rows);
    return this.rows.rowCount;
  }
}

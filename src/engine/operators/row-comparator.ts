import type { Cells } from "../../collections/cells.ts";
import type { Ranking } from "../../planner/physical-plan.ts";
import { getComparator } from "../../types/sql-types.ts";

export type RowComparator = (a: Cells, aOffset: number, b: Cells, bOffset: number) => number;

/** NULLs sort last in either direction. */
export function createRowComparator({ orderKeys, tieBreakers }: Ranking): RowComparator {
  const keys = [...orderKeys, ...tieBreakers].map((key) => ({ ...key, compare: getComparator(key.type) }));
  return (a, aOffset, b, bOffset) => {
    for (const { column, compare, descending } of keys) {
      const x = a[aOffset + column];
      const y = b[bOffset + column];
      if (x === y) continue;
      if (x === null || y === null) return x === null ? 1 : -1;
      const result = compare(x, y);
      if (result !== 0) return descending ? -result : result;
    }
    return 0;
  };
}

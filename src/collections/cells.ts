// Operations on rows in a flat array of cells, for any column types. An offset is the index of a row's first cell.
import type { Comparator, Value } from "../types/value.ts";

export type Cells = readonly Value[];

/** Returns the integers from 0 up to but excluding `count`. */
export function createIndexes(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** NULL equals NULL, NaN equals NaN, and 0 equals −0. */
export function isSameValue(a: Value, b: Value): boolean {
  return a === b || (Number.isNaN(a) && Number.isNaN(b));
}

export function isSameRow(a: Cells, aOffset: number, b: Cells, bOffset: number, width: number): boolean {
  for (let i = 0; i < width; i++) if (!isSameValue(a[aOffset + i], b[bOffset + i])) return false;
  return true;
}

export function hasNull(cells: Cells, offset: number, columns: readonly number[]): boolean {
  for (let i = 0; i < columns.length; i++) if (cells[offset + columns[i]] === null) return true;
  return false;
}

/** Releases a freed row's values for garbage collection. It writes 0, because null makes V8 box an array of floats. */
export function clearRow(cells: Value[], row: number, width: number): void {
  for (let i = 0; i < width; i++) cells[row * width + i] = 0;
}

/** Compares row numbers in an arbitrary but fixed order of their values, which a restore therefore reproduces. */
export function createCanonicalComparator(cells: Cells, width: number): Comparator<number> {
  return (a, b) => {
    for (let i = 0; i < width; i++) {
      const x = cells[a * width + i];
      const y = cells[b * width + i];
      if (isSameValue(x, y)) continue;
      if (typeof x !== typeof y) return typeof x < typeof y ? -1 : 1;
      return (x as number) < (y as number) || Number.isNaN(y) ? -1 : 1;
    }
    return 0;
  };
}

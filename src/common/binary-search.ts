/**
 * Returns the first index in [`start`, `end`) for which `predicate` is true, or `end` if there is none.
 * `predicate` must be false for a prefix of the range, and true for the rest.
 */
export function binarySearch(start: number, end: number, predicate: (index: number) => boolean): number {
  let low = start;
  let high = end;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (predicate(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

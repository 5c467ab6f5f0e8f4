export function formatCount(count: number): string {
  return count.toLocaleString("en");
}

/** Formats as in "1 row" and "2,000 rows". */
export function pluralize(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

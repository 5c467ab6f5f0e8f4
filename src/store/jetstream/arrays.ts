/** Splits `items` into consecutive chunks of at most `maxSize` in total. A larger item gets its own chunk. */
export function chunkBySize<T>(items: Iterable<T>, maxSize: number, getSize: (item: T) => number): T[][] {
  const chunks: T[][] = [];
  let chunkSize = Infinity;
  for (const item of items) {
    chunkSize += getSize(item);
    if (chunkSize > maxSize) {
      chunks.push([]);
      chunkSize = getSize(item);
    }
    chunks[chunks.length - 1].push(item);
  }
  return chunks;
}

/** Returns the integers from `first` to `last`, inclusive. */
export function createRange(first: number, last: number): number[] {
  return Array.from({ length: Math.max(0, last - first + 1) }, (_, i) => first + i);
}

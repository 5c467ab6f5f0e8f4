/** Flattens `pages` into rows. It is written by hand because an async generator takes over twice as long per row. */
export function iterateRows<T>(pages: AsyncGenerator<{ rows: readonly T[] }, void>): AsyncIterableIterator<T, void> {
  let rows: readonly T[] = [];
  let index = 0;
  let pendingLoad: Promise<boolean> | undefined;

  /** Returns false after the last page. */
  async function loadNextPage(): Promise<boolean> {
    const page = await pages.next();
    if (!page.done) [rows, index, pendingLoad] = [page.value.rows, 0, undefined];
    return !page.done;
  }

  function next(): Promise<IteratorResult<T, void>> {
    if (index < rows.length) return Promise.resolve({ done: false, value: rows[index++] });
    pendingLoad ??= loadNextPage();
    return pendingLoad.then((hasRows) => (hasRows ? next() : { done: true, value: undefined }));
  }

  async function close(): Promise<IteratorResult<T, void>> {
    await pages.return();
    rows = [];
    return { done: true, value: undefined };
  }

  const iterator: AsyncIterableIterator<T, void> = { next, return: close, [Symbol.asyncIterator]: () => iterator };
  return iterator;
}

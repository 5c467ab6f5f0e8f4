/**
 * Retains the last released buffer for a request of similar size. Reused memory is still in the CPU cache and causes no
 * page faults. The reference is weak, so the pool never prevents garbage collection.
 */
export class BufferPool<T extends object> {
  #buffer: WeakRef<T> | undefined;
  #size = 0;

  /** The caller must not use `buffer` afterwards. */
  release(buffer: T, size: number): void {
    this.#buffer = new WeakRef(buffer);
    this.#size = size;
  }

  /** Returns the retained buffer if its size is between `minSize` and twice `minSize`. */
  acquire(minSize: number): T | undefined {
    if (this.#size < minSize || this.#size > 2 * minSize) return undefined;
    this.#size = -1;
    return this.#buffer?.deref();
  }
}

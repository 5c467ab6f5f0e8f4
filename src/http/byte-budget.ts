/** One socket read or write buffers this much anyway, so bodies up to this size are neither counted nor rejected. */
export const SMALL_BODY_BYTES = 2 ** 16;

/** Tracks the memory of the large bodies in flight in one direction, against `server.maxBytesInFlight`. */
export class ByteBudget {
  #usedBytes = 0;

  constructor(private readonly capacityBytes: number) {}

  get isExhausted(): boolean {
    return this.#usedBytes >= this.capacityBytes;
  }

  /** Whether a body that has `reservedBytes` may grow to `totalBytes`. The only body in flight may have any size. */
  canGrow(reservedBytes: number, totalBytes: number): boolean {
    const otherBytes = this.#usedBytes - reservedBytes;
    return totalBytes <= SMALL_BODY_BYTES || otherBytes === 0 || otherBytes + totalBytes <= this.capacityBytes;
  }

  reserve(byteCount: number): void {
    this.#usedBytes += byteCount;
  }

  release(byteCount: number): void {
    this.#usedBytes -= byteCount;
  }
}

/**
 * Calls `operation` until it succeeds. After each failure, `getDelayMs` returns the delay before the next attempt, or
 * undefined to rethrow `error`. `attempt` starts at 1. If `signal` aborts during a delay, this rejects with its reason.
 */
export async function retry<T>(
  operation: () => Promise<T>,
  getDelayMs: (error: unknown, attempt: number) => number | undefined,
  signal?: AbortSignal,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation();
    } catch (error) {
      const delayMs = getDelayMs(error, attempt);
      if (delayMs === undefined) throw error;
      await sleep(delayMs, signal);
      signal?.throwIfAborted();
    }
  }
}

/** Resolves after `delayMs`, or when `signal` aborts. Unlike `node:timers/promises`, it also runs in browsers. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : delayMs);
    signal?.addEventListener("abort", wake);
  });
}

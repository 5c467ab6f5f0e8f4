import { getServerTimeMs } from "./clock.ts";

/** A condition variable. Code that changes the state which a waiter's predicate reads must call `notify`. */
export class Condition {
  readonly #waiters = new Set<() => void>();

  notify(): void {
    for (const checkPredicate of this.#waiters) checkPredicate();
  }

  /** Resolves when `predicate` returns true or `signal` aborts. Rejects if `predicate` throws. */
  waitUntil(predicate: () => boolean, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const checkPredicate = (): void => {
        try {
          if (!signal?.aborted && !predicate()) return;
          resolve();
        } catch (error) {
          reject(error);
        }
        this.#waiters.delete(checkPredicate);
        signal?.removeEventListener("abort", checkPredicate);
      };
      this.#waiters.add(checkPredicate);
      signal?.addEventListener("abort", checkPredicate);
      checkPredicate();
    });
  }
}

/** Runs at most `permitCount` tasks at a time, in FIFO order. A task never starts before `run` returns. */
export class Semaphore {
  readonly #waiters: (() => void)[] = [];
  /** Running and waiting tasks. */
  #taskCount = 0;

  constructor(private readonly permitCount: number) {}

  get isIdle(): boolean {
    return this.#taskCount === 0;
  }

  async run<T>(task: () => Promise<T>): Promise<T> {
    await (++this.#taskCount > this.permitCount && new Promise<void>((resolve) => this.#waiters.push(resolve)));
    try {
      return await task();
    } finally {
      this.#taskCount--;
      this.#waiters.shift()?.();
    }
  }
}

export class Mutex extends Semaphore {
  constructor() {
    super(1);
  }
}

/** One mutex per key, allocated only while it is in use. */
export class KeyedMutex {
  readonly #mutexes = new Map<string, Mutex>();

  /** The keys that have a running or waiting task. */
  get lockedKeys(): string[] {
    return [...this.#mutexes.keys()];
  }

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const mutex = this.#mutexes.get(key) ?? new Mutex();
    this.#mutexes.set(key, mutex);
    return mutex.run(task).finally(() => {
      if (mutex.isIdle && this.#mutexes.get(key) === mutex) this.#mutexes.delete(key);
    });
  }
}

/** The largest delay that `setTimeout` accepts, about 24 days. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** `setTimeout` is monotonic, so a distant deadline is compared periodically with a clock that may be corrected. */
const CLOCK_POLL_INTERVAL_MS = 10_000;

/** A timer that fires at the earliest scheduled deadline. It does not keep the process alive. */
export class DeadlineTimer {
  #deadline = Infinity;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly onDeadline: () => void,
    private readonly getTimeMs: () => number = getServerTimeMs,
  ) {}

  /** `deadline` is a `getTimeMs()` value. `setTimeout` can fire before it, so the timer is re-armed if necessary. */
  schedule(deadline: number): void {
    if (deadline >= this.#deadline) return;
    this.cancel();
    this.#deadline = deadline;
    const onTimeout = (): void => {
      this.#deadline = Infinity;
      if (this.getTimeMs() < deadline) this.schedule(deadline);
      else this.onDeadline();
    };
    this.#timer = setTimeout(
      onTimeout,
      Math.min(Math.max(0, deadline - this.getTimeMs()), CLOCK_POLL_INTERVAL_MS),
    ).unref();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#deadline = Infinity;
  }
}

/** Settles like `promise`, or rejects with the reason of `signal` if that aborts first. */
export async function raceWithSignal<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  const onAbort = (): void => reject(signal.reason);
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort);
  try {
    return await Promise.race([aborted, promise]);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

/** A rejection handler for an error that is reported elsewhere. */
export function ignoreError(): void {}

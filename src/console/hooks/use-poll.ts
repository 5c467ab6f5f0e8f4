import { useEffect, useRef, useState } from "preact/hooks";
import { sleep } from "../../common/retry.ts";

const INTERVAL_MS = 1000;

export interface Poll<T> {
  /** The result of the last successful load. */
  value?: T;
  error?: unknown;
  isPaused: boolean;
  setPaused: (isPaused: boolean) => void;
  /** Loads immediately. The results of loads that are still in flight are discarded. */
  refresh: () => Promise<void>;
}

/** Calls `load` a second after the previous call ends, so requests never pile up. A hidden tab does not poll. */
export function usePoll<T>(load: (previous: T | undefined) => Promise<T>, startPaused = false): Poll<T> {
  const [state, setState] = useState<Pick<Poll<T>, "value" | "error">>({});
  const [isPaused, setPaused] = useState(startPaused);
  const latest = useRef({ load, value: state.value, requestId: 0 }).current;
  latest.load = load;

  async function refresh(): Promise<void> {
    const requestId = ++latest.requestId;
    const result = await latest.load(latest.value).then(
      (value) => ({ value }),
      (error: unknown) => ({ value: latest.value, error }),
    );
    if (requestId !== latest.requestId) return;
    latest.value = result.value;
    setState(result);
  }

  async function pollUntilAborted(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await sleep(INTERVAL_MS)) if (!document.hidden) await refresh();
  }

  useEffect(() => {
    const controller = new AbortController();
    if (!isPaused) void pollUntilAborted(controller.signal);
    return () => controller.abort();
  }, [isPaused]);

  return { ...state, isPaused, setPaused, refresh };
}

import { setImmediate } from "node:timers/promises";

const TIME_SLICE_MS = 4;

/** Runs a CPU-bound `task` to completion, and yields to the event loop at a `yield` once per time slice. */
export async function runCooperatively<T>(task: Generator<void, T>): Promise<T> {
  let sliceDeadline: number | undefined;
  for (;;) {
    const step = task.next();
    if (step.done) return step.value;
    sliceDeadline ??= performance.now() + TIME_SLICE_MS;
    if (performance.now() < sliceDeadline) continue;
    await setImmediate();
    sliceDeadline = undefined;
  }
}

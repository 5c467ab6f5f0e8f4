import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { DeadlineTimer, KeyedMutex, Semaphore } from "../../src/common/concurrency.ts";

test("DeadlineTimer does not fire before its deadline when setTimeout is early", () => {
  vi.useFakeTimers({ now: 1000 });
  onTestFinished(() => void vi.useRealTimers());
  const firedAt: number[] = [];
  new DeadlineTimer(() => firedAt.push(Date.now())).schedule(1050);
  vi.setSystemTime(999);
  vi.runAllTimers();
  expect(firedAt).toEqual([1050]);
});

test("Semaphore starts tasks in FIFO order, up to its permit count, and releases the permit of a failed task", async () => {
  const semaphore = new Semaphore(2);
  const tasks = Array.from({ length: 4 }, () => Promise.withResolvers<void>());
  const started: number[] = [];
  const results = Promise.allSettled(
    tasks.map(({ promise }, index) =>
      semaphore.run(() => {
        started.push(index);
        return promise;
      }),
    ),
  );
  expect(started).toEqual([]);
  await setImmediate();
  expect(started).toEqual([0, 1]);
  tasks[1].reject(new Error("failed"));
  await setImmediate();
  expect(started).toEqual([0, 1, 2]);
  expect(semaphore.isIdle).toBe(false);
  for (const { resolve } of tasks) resolve();
  expect((await results).map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled", "fulfilled"]);
  expect(semaphore.isIdle).toBe(true);
});

test("KeyedMutex serializes the tasks of one key, and not those of different keys", async () => {
  const mutex = new KeyedMutex();
  const firstTask = Promise.withResolvers<void>();
  const completed: string[] = [];
  void mutex.run("a", () => firstTask.promise);
  const secondTask = mutex.run("a", async () => completed.push("a"));
  await mutex.run("b", async () => completed.push("b"));
  expect(completed).toEqual(["b"]);
  expect(mutex.lockedKeys).toEqual(["a"]);
  firstTask.resolve();
  await secondTask;
  expect(mutex.lockedKeys).toEqual([]);
  expect(completed).toEqual(["b", "a"]);
});

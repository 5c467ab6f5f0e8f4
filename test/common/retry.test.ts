import { expect, test, vi } from "vitest";
import { retry } from "../../src/common/retry.ts";

test("returns the first successful result", async () => {
  const operation = vi.fn().mockRejectedValueOnce(new Error("first")).mockResolvedValue("result");
  expect(await retry(operation, () => 0)).toBe("result");
  expect(operation).toHaveBeenCalledTimes(2);
});

test("rethrows the last error when getDelayMs returns undefined", async () => {
  let attemptCount = 0;
  const operation = () => Promise.reject(new Error(`attempt ${++attemptCount}`));
  await expect(retry(operation, (_, attempt) => (attempt < 3 ? 0 : undefined))).rejects.toThrow("attempt 3");
});

test("rejects with the signal's reason when it aborts during a delay", async () => {
  const controller = new AbortController();
  const operation = vi.fn().mockRejectedValue(new Error("failed"));
  const getDelayMs = () => {
    queueMicrotask(() => controller.abort(new Error("cancelled")));
    return 3_600_000;
  };
  await expect(retry(operation, getDelayMs, controller.signal)).rejects.toThrow("cancelled");
  expect(operation).toHaveBeenCalledTimes(1);
});

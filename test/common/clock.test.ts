import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { getServerTimeMs } from "../../src/common/clock.ts";
import { DeadlineTimer } from "../../src/common/concurrency.ts";

const START_MS = Date.UTC(2026, 0, 1);
const HOUR_MS = 3_600_000;
const stepWallClock = (stepMs) => vi.setSystemTime(Date.now() + stepMs);

beforeEach(() => {
  vi.useFakeTimers({ now: START_MS });
  expect(getServerTimeMs()).toBe(START_MS);
});
afterEach(() => void vi.useRealTimers());

test("follows small adjustments of the wall clock, and its drift over a long idle time", () => {
  for (const [elapsedMs, stepMs] of [
    [10, 1000],
    [10, -1000],
    [24 * HOUR_MS, 20_000],
  ]) {
    vi.advanceTimersByTime(elapsedMs);
    stepWallClock(stepMs);
    expect(getServerTimeMs()).toBe(Date.now());
  }
});

test.each([9 * HOUR_MS, -9 * HOUR_MS, 5000])("ignores a step of %i ms that is reverted, each time", (stepMs) => {
  for (const elapsedMs of [0, 59_000]) {
    stepWallClock(stepMs);
    expect(getServerTimeMs()).toBe(START_MS + elapsedMs);
    vi.advanceTimersByTime(59_000);
    expect(getServerTimeMs()).toBe(START_MS + elapsedMs + 59_000);
    stepWallClock(-stepMs);
    expect(getServerTimeMs()).toBe(Date.now());
  }
});

test.each([9 * HOUR_MS, -9 * HOUR_MS])("adopts a step of %i ms that persists for 60 s", (stepMs) => {
  stepWallClock(stepMs);
  expect(getServerTimeMs()).toBe(START_MS);
  vi.advanceTimersByTime(60_000);
  expect(getServerTimeMs()).toBe(START_MS + stepMs + 60_000);
});

test("a second step needs its own confirmation", () => {
  for (const elapsedMs of [0, 40_000, 80_000]) {
    stepWallClock(HOUR_MS);
    expect(getServerTimeMs()).toBe(START_MS + elapsedMs);
    vi.advanceTimersByTime(40_000);
  }
});

test("a DeadlineTimer fires on time during a step", () => {
  const onDeadline = vi.fn();
  new DeadlineTimer(onDeadline).schedule(START_MS + 30_000);
  stepWallClock(-HOUR_MS);
  vi.advanceTimersByTime(29_999);
  expect(onDeadline).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(onDeadline).toHaveBeenCalledOnce();
});

test("a DeadlineTimer fires when a step past its deadline is adopted", () => {
  const onDeadline = vi.fn();
  new DeadlineTimer(onDeadline).schedule(START_MS + HOUR_MS);
  stepWallClock(9 * HOUR_MS);
  vi.advanceTimersByTime(59_000);
  expect(onDeadline).not.toHaveBeenCalled();
  vi.advanceTimersByTime(20_000);
  expect(onDeadline).toHaveBeenCalledOnce();
});

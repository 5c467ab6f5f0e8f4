import { expect, onTestFinished, test, vi } from "vitest";
import { OgawaError } from "../../src/common/errors.ts";
import { sleep } from "../../src/common/retry.ts";
import { registerInProcess } from "../support/in-process-group.ts";

// Fake timers replace only the global `setTimeout`.
vi.mock(import("node:timers/promises"), async (importOriginal) => {
  const { sleep } = await import("../../src/common/retry.ts");
  const setTimeout = (delayMs: number, _value: unknown, { signal }: { signal: AbortSignal }) =>
    sleep(delayMs, signal).then(() => signal.throwIfAborted());
  return { ...(await importOriginal()), setTimeout: setTimeout as never };
});

const createRequest = (body: string | Buffer) => ({
  body: Buffer.from(body),
  setAsideInvalid: true,
  simultaneous: false,
  flush: true,
});

test("reopens a group after a failed write, retries a failed open, and discards the unwritten tuples", async () => {
  const { manager, open } = await registerInProcess("REGISTER STREAM s (v INT); REGISTER QUERY q SELECT v FROM s;");
  const request = createRequest("[[1]]");
  await manager.get("g").ingest("s", request);

  const failedGroup = manager.get("g");
  const error = new OgawaError("UNAVAILABLE", "Injected failure");
  vi.spyOn(await open.mock.results[0].value, "write").mockRejectedValueOnce(error);
  open.mockRejectedValueOnce(error);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  await expect(failedGroup.ingest("s", request)).rejects.toBe(error);

  // Commands wait for the recovery.
  const onStarted = vi.fn();
  const started = manager.start("g", { skip: false }).finally(onStarted);
  while (onStarted.mock.calls.length === 0) await vi.advanceTimersByTimeAsync(100);
  vi.useRealTimers();
  await started;
  expect(open).toHaveBeenCalledTimes(3);
  await manager.get("g").ingest("s", request);
  expect(manager.get("g").getStatus()).toMatchObject({ streams: [{ accepted: 2 }], queries: [{ lastSeq: 2 }] });
});

test("sets aside malformed and late tuples without reopening the group", async () => {
  const { manager } = await registerInProcess(
    "SET stream.latePolicy = discard; REGISTER STREAM s (ts TIMESTAMP, t VARCHAR, d DECIMAL, n BIGINT);",
  );
  const group = manager.get("g");
  await group.ingest("s", createRequest('[["2026-01-01T00:00:00Z", "a", 1, 1]]'));
  const longText = "é".repeat(20_000);
  const late = [["0001-01-01T00:00:00Z", "\0", "1.5", "-9223372036854775808"], ...Array(200).fill([0, longText, 0, 0])];
  const invalid = [["\ud800", "\udc00", 1, 1], [longText], [0, {}, [], null], ["9999-12-31T00:00:00Z", "a", 1, 1]];
  const reply = await group.ingest("s", createRequest(JSON.stringify([...late, ...invalid])));
  expect(reply).toMatchObject({ accepted: 0, late: late.length, invalid: invalid.length });
  await expect(group.heartbeat("s", "9999-12-31T00:00:00Z")).rejects.toMatchObject({ code: "INVALID_TUPLE" });
  await expect(group.flush("invalid")).rejects.toMatchObject({ code: "INVALID_TUPLE" });
  expect((await group.flush()).streams[0].setAside).toBe(late.length + invalid.length);
  expect(manager.get("g")).toBe(group);
});

test("a step of the wall clock expires output only after it has persisted", async () => {
  const { manager } = await registerInProcess("REGISTER STREAM s (v INT); REGISTER QUERY q SELECT v FROM s;");
  const group = manager.get("g");
  await group.ingest("s", createRequest("[[1]]"));
  vi.useFakeTimers({ toFake: ["Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  const expire = vi.spyOn(group, "expire");
  const readAfterNextExpiry = async () => {
    const callIndex = expire.mock.calls.length;
    while (expire.mock.settledResults[callIndex]?.type !== "fulfilled") await sleep(10);
    return group.getOutputLog("q").readPage(0, 1);
  };
  await readAfterNextExpiry();

  vi.setSystemTime(Date.now() + 10 * 365 * 86_400_000);
  expect(await readAfterNextExpiry()).toMatchObject({ next: 1 });
  vi.advanceTimersByTime(60_000);
  await expect(readAfterNextExpiry()).rejects.toMatchObject({ code: "OUTPUT_EXPIRED" });
});

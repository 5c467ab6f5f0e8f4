import type { OutputLog } from "../../src/persistence/output-log.ts";
import { registerInProcess } from "../support/in-process-group.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { T0 } from "../support/server.ts";

export const READINGS = "REGISTER STREAM s (ts TIMESTAMP, device INT, v INT);";

/** A group on a manual clock that starts at T0. Times are in seconds after T0. */
export async function startTimedGroup(cql: string, overrides = {}) {
  const settle = () =>
    fixture.group.getStatus().state === "running" ? fixture.group.waitUntilTimersReported() : Promise.resolve();
  const clock = new ManualClock(T0, settle);
  const fixture = await registerInProcess(cql, overrides);
  return Object.assign(fixture, {
    clock,
    getNow: () => (clock.nowMs - T0) / 1000,
    advanceTo: (seconds: number) => clock.advance(T0 + Math.round(seconds * 1000) - clock.nowMs),
    /** Sends tuples whose first value is their time, without a flush. */
    post(tuples: number[][], stream = "s", idempotencyKey?: string) {
      const rows = tuples.map(([seconds, ...values]) => [T0 + Math.round(seconds * 1000), ...values]);
      const options = { setAsideInvalid: false, simultaneous: false, flush: false, idempotencyKey };
      return fixture.group.ingest(stream, { body: Buffer.from(JSON.stringify(rows)), ...options });
    },
    /** Returns each row's time, followed by its values. */
    readOutput: (query: string) => settle().then(() => readRows(fixture.group.getOutputLog(query))),
    /** Returns each tuple's time, followed by its values without `ts`. */
    async readSetAside(stream = "s") {
      await settle();
      return (await readRows(fixture.group.getSetAsideLog(stream))).map((row) => row.toSpliced(1, 1));
    },
  });
}

export async function readRows(log: OutputLog) {
  const { slices } = await log.readPage(0, 100_000);
  return slices.flatMap(({ batch, startRow, endRow }) =>
    Array.from({ length: endRow - startRow }, (_, i) => [
      (batch.times[startRow + i] / 1000 - T0) / 1000,
      ...batch.getRow(startRow + i),
    ]),
  ) as number[][];
}

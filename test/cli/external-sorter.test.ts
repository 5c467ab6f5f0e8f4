import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TemporaryStore } from "../../src/cli/local/temporary-store.ts";
import { ExternalSorter } from "../../src/cli/sort/external-sorter.ts";
import { RecordBatch } from "../../src/columnar/record-batch.ts";

const FIELDS = [
  { name: "arrival", type: { name: "INT" }, nullable: false },
  { name: "text", type: { name: "VARCHAR" }, nullable: true },
] as const;

async function sortBatches(sorter: ExternalSorter, timeBatches: number[][]) {
  const input: [number, number, string | null][] = [];
  for (const times of timeBatches) {
    const batch = new RecordBatch(FIELDS);
    for (const time of times) {
      const text = input.length % 7 === 0 ? null : "é".repeat(input.length % 5);
      batch.appendRow(time, [input.length, text]);
      input.push([time, input.length, text]);
    }
    await sorter.addBatch(batch);
  }
  const batches = [...sorter.readSorted()];
  const rows = batches.flatMap((batch) =>
    Array.from({ length: batch.rowCount }, (_, row) => [batch.times[row], ...batch.getRow(row)]),
  );
  expect(rows).toEqual(input.toSorted((a, b) => a[0] - b[0]));
  return batches.map(({ rowCount }) => rowCount);
}

test("equals a stable sort in memory, for any limits", async () => {
  const byteCount = fc.integer({ min: 1, max: 600 });
  const fanIn = fc.integer({ min: 2, max: 5 });
  const limits = fc.record({ bufferBytes: byteCount, blockBytes: byteCount, batchBytes: byteCount, fanIn });
  const timeBatches = fc
    .constantFrom(0, 3, 1e6)
    .chain((max) => fc.array(fc.array(fc.integer({ min: 0 - max, max })), { maxLength: 40, size: "max" }));
  await fc.assert(
    fc.asyncProperty(limits, timeBatches, async (limits, timeBatches) => {
      expect(await sortBatches(new ExternalSorter(FIELDS, limits), timeBatches)).not.toContain(0);
    }),
  );
});

test("bounds the size of its batches when all runs have the same times", async () => {
  const sorter = new ExternalSorter(FIELDS, { bufferBytes: 4000, blockBytes: 200, batchBytes: 200, fanIn: 8 });
  const timeBatches = Array.from({ length: 5 }, () => Array.from({ length: 1000 }, (_, index) => index % 2));
  expect(Math.max(...(await sortBatches(sorter, timeBatches)))).toBeLessThan(100);
});

test("the temporary store reads the untrimmed records of a log, from memory and from several files", async () => {
  const store = await new TemporaryStore().open();
  const records = [10, 5e6, 5e6, 20, 5e6].map((length, i) => ({ position: 2 * i + 1, bytes: Buffer.alloc(length, i) }));
  await store.write(records.map((record) => ({ kind: "append", log: "a", ...record })));
  const readPositions = async (after: number, byteLimit: number) =>
    (await store.read("a", after, byteLimit)).map(({ position, bytes }) => {
      expect(records[(position - 1) / 2].bytes.equals(bytes)).toBe(true);
      return position;
    });
  expect(await readPositions(0, 11)).toEqual([1, 3]);
  await store.write([{ kind: "trim", log: "a", through: 4 }]);
  expect(await readPositions(0, Infinity)).toEqual([5, 7, 9]);
  await store.write([{ kind: "trim", log: "a", through: 5 }]);
  expect(await readPositions(7, 1)).toEqual([9]);
  await store.close();
});

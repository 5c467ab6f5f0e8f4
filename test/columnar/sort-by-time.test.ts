import * as fc from "fast-check";
import { expect, it } from "vitest";
import { RecordBatch } from "../../src/columnar/record-batch.ts";
import { sortByTime } from "../../src/columnar/sort-by-time.ts";

it("sorts a batch by time, and preserves the order of equal timestamps", async () => {
  const batches = fc.record({
    count: fc.constantFrom(0, 1, 50, 3000),
    first: fc.constantFrom(0, -6e16, 1.7e15),
    step: fc.constantFrom(1, 1024, 1e9, 1e14),
    steps: fc.array(fc.nat(500), { minLength: 1, maxLength: 97, size: "max" }),
  });
  const property = fc.property(batches, ({ count, first, step, steps }) => {
    const rows = Array.from({ length: count }, (_, row) => [first + step * steps[row % steps.length], row]);
    const batch = new RecordBatch([{ name: "row", type: { name: "INT" }, nullable: false }]);
    for (const [time, row] of rows) batch.appendRow(time, [row]);
    const sorted = sortByTime(batch);
    expect(rows.map((_, i) => [sorted.times[i], ...sorted.getRow(i)])).toEqual(rows.toSorted(([a], [b]) => a - b));
  });
  await fc.assert(property, { seed: 1 });
});

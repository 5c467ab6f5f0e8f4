import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseRows } from "../../src/client/row-parser.ts";

test("parses BIGINT and DECIMAL with full precision, and leaves numbers inside strings unchanged", async () => {
  const columnName = fc.constantFrom("n", "a.b*", 'say "x"', "\\", "__proto__", "温度", "rows");
  const decimal = fc.stringMatching(/^-?[1-9]\d{0,18}\.\d{1,19}$/);
  const bigint = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
  const property = fc.property(columnName, bigint, decimal, fc.double(), fc.string(), (key, n, d, f, prefix) => {
    const t = `${prefix},${JSON.stringify(key)}:12345678901234567890,"d":1.50}`;
    const columns = Object.entries({ d: "DECIMAL(38)", f: "DOUBLE", t: "VARCHAR", [key]: "BIGINT" });
    const floatJson = Number.isFinite(f) ? f : `"${f}"`;
    const row = `{"d":${d},"f":${floatJson},"t":${JSON.stringify(t)},${JSON.stringify(key)}:${n}}`;
    const text = `{"columns":${JSON.stringify(columns.map(([name, type]) => ({ name, type })))},"rows":[${row}]}`;
    expect(Object.values(parseRows(text).rows[0])).toEqual([d, f + 0, t, n]);
  });
  await fc.assert(property, { seed: 7, numRuns: 500 });
});

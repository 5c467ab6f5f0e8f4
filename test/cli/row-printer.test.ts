import { expect, test, vi } from "vitest";
import { RowPrinter } from "../../src/cli/output/row-printer.ts";

test("repeats a table's header when the columns change, and never narrows a column otherwise", async () => {
  using write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const printer = new RowPrinter({ format: "table" });
  const columns = [
    { name: "k", type: "VARCHAR" },
    { name: "n", type: "INT" },
  ];
  await printer.printRows(columns, [{ k: "温度", n: 100 }]);
  await printer.printRows(columns, [{ k: "a", n: 1 }]);
  await printer.printRows(columns.slice(1), [{ n: 2 }]);
  expect(write.mock.calls.flat()).toEqual(["k       n\n温度  100\n", "a       1\n", "n\n2\n"]);
});

test.for<[unknown, string]>([
  ["plain", "plain"],
  [null, ""],
  ["", '""'],
  ["a,b", '"a,b"'],
  ['say "x"', '"say ""x"""'],
  ["two\nlines", '"two\nlines"'],
  [" padded", '" padded"'],
  ["=1+1", `"'=1+1"`],
  [" =1+1", `"' =1+1"`],
  ["a;=1+1", '"a;=1+1"'],
  ["a\t=1+1", '"a\t=1+1"'],
  ["-1.5", "-1.5"],
  [-Infinity, "-Infinity"],
  [2n ** 62n, "4611686018427387904"],
])("prints %o as the CSV field %o", async ([value, field]) => {
  using write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  await new RowPrinter({ format: "csv" }).printRows([{ name: "v", type: "VARCHAR" }], [{ v: value }]);
  expect(write).toHaveBeenCalledExactlyOnceWith(`v\n${field}\n`);
});

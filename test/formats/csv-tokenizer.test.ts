import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseCsvText } from "../../src/formats/csv/tokenizer.ts";
import { arbitraryText } from "./support.ts";

test.each([
  [
    "a byte order mark, CRLF and blank rows",
    '\ufeff"a",b\r\n\r\n , \r\n1,\r\n',
    [
      ["a", "b"],
      ["1", ""],
    ],
  ],
  [
    "carriage returns as newlines",
    "a,b\r1,2",
    [
      ["a", "b"],
      ["1", "2"],
    ],
  ],
  ["whitespace after a closing quote", '"a" ,"b"\t', [["a", "b"]]],
  ["a quote in an unquoted field", '5" pipe,b', [['5" pipe', "b"]]],
  ["a stray quote in a quoted field", '"5" pipe",b', [['5" pipe', "b"]]],
  ["a missing closing quote", 'a,"b\nc', [["a", "b\nc"]]],
])("parses text with %s", (_, text, expected) => {
  expect(parseCsvText(text, ",")).toEqual(expected);
});

test("round-trips arbitrary quoted fields", async () => {
  const rows = fc.array(
    fc.array(
      arbitraryText.map((text) => `x${text}`),
      { minLength: 1 },
    ),
  );
  const property = fc.property(rows, fc.constantFrom(",", ";", "\t"), (expected, delimiter) => {
    const lines = expected.map((row) => row.map((field) => `"${field.replaceAll('"', '""')}"`).join(delimiter));
    expect(parseCsvText(`header\n${lines.join("\n")}`, delimiter)).toEqual([["header"], ...expected]);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

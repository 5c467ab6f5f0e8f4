import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Decimal } from "../../src/types/decimal.ts";
import {
  createUserValueVerifier,
  formatValue,
  getComparator,
  parseType,
  parseValue,
} from "../../src/types/sql-types.ts";
import type { TimeOptions } from "../../src/types/temporal/timestamp-value.ts";
import { formatType } from "../../src/types/type-definition.ts";
import { ValueError } from "../../src/types/value-error.ts";

const TIMESTAMP = parseType("TIMESTAMP(9)");
const normalizeTimestamp = (text: string, options?: Partial<TimeOptions>) =>
  formatValue(TIMESTAMP, parseValue(TIMESTAMP, text, { timeZone: "UTC", ...options }));

test.each([
  "2026-01-31T21:05:00Z",
  "2026-01-31 21:05",
  "2026-02-01T06:05:00+09:00",
  "2026-01-31t16:05:00,000-0500",
  "20260131T210500Z",
  "2026/1/31 21:05:00",
  "31.01.2026 21:05",
  "31/01/2026 21:05",
  "1/31/2026 9:05:00 PM",
  "31-Jan-2026 21:05",
  "January 31st, 2026 at 9:05 pm",
  "Sat, 31 Jan 2026 21:05:00 GMT",
  "Sat Jan 31 21:05:00 2026",
  "Sat Jan 31 21:05:00 UTC 2026",
  "31/Jan/2026:22:05:00 +0100",
  "2026年1月31日 21:05",
  "2026-01-31 21:05:00 +0000 UTC",
  "1769893500000",
])("parses the timestamp %s", (text) => {
  expect(normalizeTimestamp(text)).toBe("2026-01-31T21:05:00.000Z");
});

test.each([
  ["03/04/2026", /ambiguous/],
  ["31/01/26", /four digits/],
  ["2026-02-30T00:00:00Z", /exists/],
  ["2026-01-01T25:00:00Z", /exists/],
  ["2026-01-01 10:00 CST", /zone/],
  ["1767225600", /epochUnit/],
  ["46053.378", /spreadsheet/],
  ["1767225600000000", /epochUnit/],
  ["20260131", /date or milliseconds/],
  ["10:00", /no date/],
])("rejects the timestamp %s", (text, cause) => {
  expect(() => normalizeTimestamp(text)).toThrow(cause);
});

test("parses local times adjacent to a daylight saving change, and rejects its gap and overlap", () => {
  const parseInBerlin = (text: string) => normalizeTimestamp(text, { timeZone: "Europe/Berlin" });
  expect(["2026-03-29 01:59:59", "2026-03-29 03:00:00", "2026-10-25 03:00:00"].map(parseInBerlin)).toEqual([
    "2026-03-29T00:59:59.000Z",
    "2026-03-29T01:00:00.000Z",
    "2026-10-25T02:00:00.000Z",
  ]);
  expect(() => parseInBerlin("2026-03-29 02:00:00")).toThrow(/skipped/);
  expect(() => parseInBerlin("2026-10-25 02:59:59")).toThrow(/twice/);
});

test("preserves every digit of an epoch timestamp", () => {
  expect(normalizeTimestamp("1767225600123456789", { epochUnit: "nsec" })).toBe("2026-01-01T00:00:00.123456789Z");
  expect(normalizeTimestamp("-0.0000015", { epochUnit: "sec" })).toBe("1969-12-31T23:59:59.999998500Z");
});

test("rejects a corrupted ISO timestamp, or parses it as Date does", async () => {
  const edits = fc.tuple(
    fc.date({ min: new Date(-6e13), max: new Date(2e14), noInvalidDate: true }),
    fc.nat(24),
    fc.nat(1),
    fc.constantFrom("", ..."0139-:/. TZ+é"),
  );
  for (const [date, offset, length, insertion] of await fc.sample(edits, { seed: 8, numRuns: 10_000 })) {
    const text = date.toISOString().slice(0, offset) + insertion + date.toISOString().slice(offset + length);
    let parsed: string;
    try {
      parsed = normalizeTimestamp(text);
    } catch (error) {
      expect(error).toBeInstanceOf(ValueError);
      continue;
    }
    if (/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{1,9}Z$/.test(text)) expect(Date.parse(parsed)).toBe(Date.parse(text));
  }
});

test("orders decimals by value and text by code point", async () => {
  const type = parseType("DECIMAL");
  const decimal = fc
    .tuple(fc.integer({ min: -2000, max: 2000 }), fc.nat(4))
    .map(([n, scale]) => parseValue(type, `${n}e-${scale}`) as string);
  await fc.assert(
    fc.property(decimal, decimal, (a, b) => Math.sign(getComparator(type)(a, b)) === new Decimal(a).cmp(b)),
    { seed: 9, numRuns: 2000 },
  );
  expect(["😀", "\uffff", "a", ""].sort(getComparator(parseType("CHAR")))).toEqual(["", "a", "\uffff", "😀"]);
});

test("verifies a function's result against the declared type", () => {
  expect(createUserValueVerifier(parseType("BIGINT"))(Object(5n))).toBe(5);
  expect(() => createUserValueVerifier(parseType("INT"))(1.5)).toThrow(expect.objectContaining({ isTooLong: false }));
  expect(() => createUserValueVerifier(parseType("CHAR(1)"))("ab")).toThrow(
    expect.objectContaining({ isTooLong: true }),
  );
});

test("parses a type declaration, and rejects an invalid one", () => {
  expect(formatType(parseType("numeric( 10, 2 )"))).toBe("DECIMAL(10,2)");
  for (const invalid of ["DEC(39)", "DEC(2,3)", "INT(4)", "INTT"]) expect(() => parseType(invalid)).toThrow(ValueError);
});

test.each([
  ["TEXT", "VARCHAR"],
  ["string", "VARCHAR"],
  ["VARCHAR2(20)", "VARCHAR"],
  ["LONG", "BIGINT"],
  ["NUMBER(10, 2)", "DECIMAL"],
  ["FLOAT64", "DOUBLE"],
  ["BOOL", "BOOLEAN"],
  ["DATETIME", "TIMESTAMP"],
  ["CHR(100000)", "CHAR"],
])("rejects the type %s, and suggests %s", (declaration, hint) => {
  expect(() => parseType(declaration)).toThrow(`is not a type. Did you mean ${hint}?`);
});

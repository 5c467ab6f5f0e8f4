import * as fc from "fast-check";
import { expect, test } from "vitest";
import { RecordBatch } from "../../src/columnar/record-batch.ts";
import {
  decodeMessagePack,
  deserializeBatch,
  encodeMessagePack,
  serializeBatch,
} from "../../src/columnar/serialization.ts";
import { encodeCsvHeader, encodeRelationRows, encodeRows } from "../../src/formats/encoder.ts";
import { createUserValueVerifier, getUserValueConverter } from "../../src/types/sql-types.ts";
import { arbitraryText, CSV, decode, decodeToRows, formatRows, parseFields } from "./support.ts";

const isoTimestamp = fc
  .date({ min: new Date("0001-01-01"), max: new Date("9999-12-31"), noInvalidDate: true })
  .map((date) => date.toISOString());
const SAMPLES = {
  TINYINT: fc.integer({ min: -128, max: 127 }),
  INT: fc.integer(),
  BIGINT: fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.maxSafeInteger(), fc.integer()),
  REAL: fc.integer({ min: -99_999, max: 99_999 }).map((n) => n / 100),
  DOUBLE: fc.oneof(
    fc.double(),
    fc.integer().map((n) => n / 1000),
  ),
  DECIMAL: fc
    .tuple(fc.bigInt(-(10n ** 27n), 10n ** 27n), fc.nat(1e9))
    .map(([integerPart, fraction]) => `${integerPart}.${fraction}1`),
  VARCHAR: arbitraryText.map((text) => text && `x${text}`),
  BOOLEAN: fc.boolean(),
  DATE: isoTimestamp.map((text) => text.slice(0, 10)),
  TIME: isoTimestamp.map((text) => text.slice(11, 19)),
  "TIMESTAMP(9)": fc
    .tuple(isoTimestamp, fc.constantFrom("", "001", "000999"))
    .map(([text, extraDigits]) => text.replace("Z", `${extraDigits}Z`)),
};
const COLUMNS = Object.keys(SAMPLES)
  .map((type, i) => `c${i} ${type} NULL`)
  .join(", ");

test("round-trips every type through serialization, user values and each output format", async () => {
  const row = fc.tuple(
    ...Object.values(SAMPLES).map((sample) => fc.option((sample as fc.Arbitrary<unknown>).map(String))),
  );
  const property = fc.property(fc.array(row, { minLength: 1, maxLength: 150, size: "max" }), async (rows) => {
    const decoded = (await decode(COLUMNS, JSON.stringify(rows))).batch;
    const batch = deserializeBatch(decodeMessagePack(encodeMessagePack(serializeBatch(decoded))));
    expect(formatRows(batch)).toEqual(rows);
    const roundTripped = batch
      .getRow(0)
      .map((value, i) =>
        value === null
          ? null
          : createUserValueVerifier(batch.fields[i].type)(getUserValueConverter(batch.fields[i].type)(value)),
      );
    expect(roundTripped).toEqual(batch.getRow(0));

    const order = [...rows.keys()].reverse();
    const copy = new RecordBatch(batch.fields);
    copy.appendRange(batch.gatherRows(order), 0, rows.length);
    expect(formatRows(copy)).toEqual(rows.toReversed());

    const range = { batch, startRow: 0, endRow: batch.rowCount, firstSeq: 1 };
    expect(await decodeToRows(COLUMNS, encodeRows("ndjson", range))).toEqual(rows);
    expect(await decodeToRows(COLUMNS, `[${encodeRows("json", range)}]`)).toEqual(rows);
    expect(await decodeToRows(COLUMNS, `[${encodeRelationRows(range)}]`)).toEqual(rows);
    expect(
      await decodeToRows(COLUMNS, String(encodeRows("events", range)).replace(/(^|\n)id: \d+\ndata: /g, "")),
    ).toEqual(rows);
    expect(await decodeToRows(COLUMNS, encodeCsvHeader(batch.fields) + encodeRows("csv", range), CSV)).toEqual(rows);
  });
  await fc.assert(property, { seed: 6, numRuns: 60 });
});

test("writes _seq and _time, and escapes formulas in CSV", () => {
  const batch = new RecordBatch(parseFields("=a VARCHAR, n DOUBLE"));
  batch.appendRow(0, ["skipped", 0]);
  batch.appendRow(1_000_001, ["=1+1", -2.5]);
  const range = { batch, startRow: 1, endRow: 2, firstSeq: 7 };
  expect(encodeCsvHeader(batch.fields) + encodeRows("csv", range)).toBe(
    "_seq,_time,'=a,n\n7,1970-01-01T00:00:01.000001Z,'=1+1,-2.5\n",
  );
  expect(String(encodeRows("events", range))).toBe(
    'id: 7\ndata: {"_seq":7,"_time":"1970-01-01T00:00:01.000001Z","=a":"=1+1","n":-2.5}\n\n',
  );
});

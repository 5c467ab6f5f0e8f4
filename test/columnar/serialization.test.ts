import { expect, test } from "vitest";
import { RecordBatch } from "../../src/columnar/record-batch.ts";
import {
  decodeMessagePack,
  deserializeBatch,
  encodeMessagePack,
  serializeBatch,
} from "../../src/columnar/serialization.ts";
import { parseFields } from "../formats/support.ts";

const FIELDS = parseFields("n INT NULL, d DECIMAL(4,2), t VARCHAR(3)");
const ROWS = [
  [null, "1.5", "é"],
  [7, "2", ""],
];
const FORMAT_1_BASE64 =
  "hKZmaWVsZHOTg6RuYW1loW6kdHlwZYGkbmFtZaNJTlSobnVsbGFibGXDg6RuYW1loWSkdHlwZYOkbmFtZadERUNJTUFMpHNpemUEpXNjYWxlAqhudWxsYWJsZcKDpG5hbWWhdKR0eXBlgqRuYW1lp1ZBUkNIQVKkc2l6ZQOobnVsbGFibGXCpWNvdW50AqV0aW1lc8QQAAAAAAAAAAAAAAAAAAAAAKdjb2x1bW5zk5LEAgEAxAgAAAAABwAAAJPEAMQIAwAAAAQAAADEBDEuNTKTxADECAIAAAACAAAAxALDqQ==";

test("serializes a batch to the bytes of stored format 1", () => {
  const batch = new RecordBatch(FIELDS);
  for (const row of ROWS) batch.appendRow(0, row);
  expect(Buffer.from(encodeMessagePack(serializeBatch(batch))).toString("base64")).toBe(FORMAT_1_BASE64);
});

test("deserializes a batch of stored format 1", () => {
  const batch = deserializeBatch(decodeMessagePack(Buffer.from(FORMAT_1_BASE64, "base64")));
  expect(batch.fields).toEqual(FIELDS);
  expect(Array.from({ length: batch.rowCount }, (_, row) => batch.getRow(row))).toEqual(ROWS);
});

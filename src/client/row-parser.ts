// Lossless JSON parsing of rows. JSON.parse rounds long numbers, and a reviver that reads their source text is slow.
import type { ColumnInfo } from "../common/api.ts";

/** A BIGINT is a `bigint`, a DECIMAL a string of digits, a float always a `number`, and a time an ISO 8601 string. */
export type Row = Record<string, unknown>;

/** Parses a response body whose first two fields are `columns` and `rows`. */
export function parseRows<T extends { columns: ColumnInfo[]; rows: Row[] }>(json: string): T {
  const { columns } = JSON.parse(`${json.slice(0, json.indexOf(',"rows":['))}}`) as T;
  const findColumns = (pattern: RegExp): string[] => columns.filter((c) => pattern.test(c.type)).map((c) => c.name);
  const bigintColumns = findColumns(/^BIGINT/);
  const quotedJson = quoteNumbers(quoteNumbers(json, bigintColumns, "\\d{16,}"), findColumns(/^DECIMAL/), "[\\d.]+");
  const response = JSON.parse(quotedJson) as T;
  // An unverified value from a function may not match its column's type. Such a value is left unchanged.
  for (const name of bigintColumns) {
    for (const row of response.rows) {
      const value = row[name];
      const isInteger = Number.isInteger(value) || (typeof value === "string" && /^-?\d+$/.test(value));
      if (isInteger) row[name] = BigInt(value as number | string);
    }
  }
  for (const name of findColumns(/^(REAL|FLOAT|DOUBLE)/)) {
    for (const row of response.rows) {
      const value = row[name];
      if (typeof value === "string" && /^(NaN|-?Infinity)$/.test(value)) row[name] = Number(value);
    }
  }
  return response;
}

/** Quotes the numbers under `keys` that match `pattern`. Text inside a string never matches: its quotes are escaped. */
function quoteNumbers(json: string, keys: readonly string[], pattern: string): string {
  if (keys.length === 0) return json;
  const keyPattern = keys.map((key) => RegExp.escape(JSON.stringify(key))).join("|");
  return json.replace(new RegExp(`([{,](?:${keyPattern}):)(-?${pattern})(?=[,}])`, "g"), '$1"$2"');
}

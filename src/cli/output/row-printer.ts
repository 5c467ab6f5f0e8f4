import type { ColumnInfo, Row } from "../../client/index.ts";
import { isNumericColumn } from "../../client/result-columns.ts";
import { alignRows } from "./table-formatter.ts";
import { writeData } from "./terminal.ts";

export interface PrintOptions {
  format?: "table" | "csv" | "ndjson";
  json?: boolean;
}

/** Text that a spreadsheet would evaluate as a formula. Negative numbers are exempt. */
const FORMULA_PATTERN = /^ *(?!-\d+(\.\d+)?$)[=+\-@\t\r]/;

/** Prints rows as the client returns them. A header precedes the first rows, and each change of columns. */
export class RowPrinter {
  readonly format: Required<PrintOptions>["format"];
  #columnsJson = "";
  #columnWidths: number[] = [];

  constructor({ format, json }: PrintOptions) {
    this.format = format ?? (process.stdout.isTTY && !json ? "table" : "ndjson");
  }

  printRows(columns: readonly ColumnInfo[], rows: readonly Row[]): Promise<void> {
    const lines = this.format === "ndjson" ? formatNdjson(columns, rows) : this.#formatWithHeader(columns, rows);
    return writeData(lines.map((line) => `${line}\n`).join(""));
  }

  #formatWithHeader(columns: readonly ColumnInfo[], rows: readonly Row[]): string[] {
    const valueRows = rows.map((row) => columns.map(({ name }) => row[name]));
    if (JSON.stringify(columns) !== this.#columnsJson) {
      this.#columnsJson = JSON.stringify(columns);
      this.#columnWidths = [];
      valueRows.unshift(columns.map(({ name }) => name));
    }
    if (this.format === "csv") return valueRows.map((values) => values.map(formatCsvField).join(","));
    return alignRows(valueRows, columns.map(isNumericColumn), this.#columnWidths);
  }
}

function formatNdjson(columns: readonly ColumnInfo[], rows: readonly Row[]): string[] {
  const keys = columns.map(({ name }) => JSON.stringify(name));
  const formatFields = (row: Row): string[] =>
    columns.map(({ name, type }, index) => `${keys[index]}:${formatJsonValue(row[name], type)}`);
  return rows.map((row) => `{${formatFields(row).join(",")}}`);
}

function formatJsonValue(value: unknown, type: string): string {
  // The client returns a DECIMAL as a string, but it is printed as a JSON number.
  const isDecimal = type.startsWith("DECIMAL") && /^-?\d+(\.\d+)?$/.test(value as string);
  if (typeof value === "bigint" || Number.isFinite(value) || isDecimal) return String(value);
  return JSON.stringify(typeof value === "number" ? String(value) : (value ?? null));
}

/** Quotes empty text to distinguish it from NULL, and text with `;` or a tab, at which spreadsheets also split fields. */
function formatCsvField(value: unknown): string {
  if (value === null || value === undefined) return "";
  const isFormula = typeof value === "string" && FORMULA_PATTERN.test(value);
  const text = isFormula ? `'${value}` : String(value);
  return isFormula || /^$|[",;\t\r\n\ufeff]|^ | $/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

import type { ColumnInfo, Row } from "../../client/index.ts";
import { isNumericColumn } from "../../client/result-columns.ts";

/** More series than this cannot be distinguished by colour. */
export const MAX_SERIES = 8;

/** Rounds to six significant digits, but never rounds the integer part. */
export const formatNumber: (value: number | bigint) => string = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 6,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;

export interface ChartConfig {
  valueColumn: string;
  /** Each distinct value of this column is a separate series. */
  keyColumn?: string;
  /** `latest` selects a bar chart of the rows that have the latest `_time`. */
  xAxis: "_time" | "_seq" | "latest";
}

export interface ChartData {
  /** Epoch milliseconds or sequence numbers, in ascending order. */
  xValues: number[];
  /** The chart interpolates across `undefined`, where only other keys have a row, and draws a gap at `null`. */
  series: { label: string; yValues: (number | null | undefined)[] }[];
  /** The number of keys beyond `MAX_SERIES`. */
  omittedSeriesCount: number;
}

/** Plots the last numeric column, which is usually the query's result, keyed by the first text column. */
export function getDefaultConfig(columns: readonly ColumnInfo[], rows: readonly Row[]): ChartConfig | undefined {
  const valueColumn = columns.findLast(isNumericColumn)?.name;
  if (valueColumn === undefined) return undefined;
  const isSingleInstant = getTimeMs(rows[0]) === getTimeMs(rows[rows.length - 1]);
  const textColumns = columns.filter(({ type }) => type.includes("CHAR")).map(({ name }) => name);
  if (!isStreamOutput(rows)) {
    return { valueColumn, keyColumn: textColumns[0], xAxis: isSingleInstant ? "latest" : "_time" };
  }
  // A high-cardinality column, such as a log message, is not a useful key.
  const maxKeyCount = Math.max(MAX_SERIES, rows.length / 2);
  const keyColumn = textColumns.find((name) => new Set(rows.map((row) => row[name])).size <= maxKeyCount);
  const config = { valueColumn, keyColumn };
  const pointCount = new Set(rows.map((row) => `${getTimeMs(row)} ${getSeriesLabel(row, config)}`)).size;
  if (isSingleInstant) return { ...config, xAxis: pointCount === rows.length ? "latest" : "_seq" };
  // A file sent to a processing-time stream has few distinct timestamps, so its points would overlap on a time axis.
  return { ...config, xAxis: pointCount < rows.length / 2 ? "_seq" : "_time" };
}

/** The rows of a stream query have a `_seq`, and those of a relation do not. */
export function isStreamOutput(rows: readonly Row[]): boolean {
  return "_seq" in rows[0];
}

export function getSeriesLabel(row: Row, { valueColumn, keyColumn }: Omit<ChartConfig, "xAxis">): string {
  return keyColumn === undefined ? valueColumn : String(row[keyColumn] ?? "NULL");
}

export function createChartData(allRows: readonly Row[], config: ChartConfig): ChartData {
  // Rows from before a replacement may lack the column.
  const rows = allRows.filter((row) => config.valueColumn in row);
  const xValues: number[] = [];
  // Sorted, so that a key keeps its colour as rows are added and dropped.
  const labels = [...new Set(rows.map((row) => getSeriesLabel(row, config)))].sort();
  const valuesByLabel = new Map(labels.slice(0, MAX_SERIES).map((label) => [label, [] as (number | null)[]]));
  for (const row of rows) {
    const yValues = valuesByLabel.get(getSeriesLabel(row, config));
    if (!yValues) continue;
    const x = config.xAxis === "_seq" ? Number(row._seq) : getTimeMs(row);
    if (x !== xValues.at(-1)) xValues.push(x);
    const y = Number(row[config.valueColumn] ?? Number.NaN);
    yValues[xValues.length - 1] = Number.isFinite(y) ? y : null;
  }
  const series = [...valuesByLabel].map(([label, values]) => ({ label, yValues: xValues.map((_, i) => values[i]) }));
  return { xValues, series, omittedSeriesCount: labels.length - series.length };
}

function getTimeMs(row: Row): number {
  return Date.parse(String(row._time));
}

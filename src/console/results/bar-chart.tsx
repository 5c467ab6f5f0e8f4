import { Fragment, type VNode } from "preact";
import type { Row } from "../../client/index.ts";
import { type ChartConfig, formatNumber, getSeriesLabel } from "./chart-data.ts";

const MAX_BARS = 12;

/** Draws the rows that have the latest `_time`, in descending order of value. */
export function BarChart({ rows, config }: { rows: readonly Row[]; config: ChartConfig }): VNode {
  const bars = rows
    .filter((row) => row._time === rows[rows.length - 1]._time)
    .map((row) => ({ row, value: Number(row[config.valueColumn] ?? Number.NaN) }))
    .filter(({ value }) => Number.isFinite(value))
    .sort((a, b) => b.value - a.value)
    .slice(0, MAX_BARS);
  const fullScale = Math.max(Number.MIN_VALUE, ...bars.map(({ value }) => Math.abs(value)));
  return (
    <div class="bar-chart" role="img" aria-label={`Chart of ${config.valueColumn}`}>
      {bars.map(({ row, value }, index) => (
        <Fragment key={index}>
          <span>{getSeriesLabel(row, config)}</span>
          <div class={value < 0 ? "negative" : ""} style={{ width: `${(100 * Math.abs(value)) / fullScale}%` }} />
          <span class="numeric">{formatNumber(row[config.valueColumn] as number | bigint)}</span>
        </Fragment>
      ))}
    </div>
  );
}

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { ColumnInfo, Row } from "../../client/index.ts";
import { isNumericColumn } from "../../client/result-columns.ts";
import { formatCount } from "../../common/format-count.ts";
import { BarChart } from "./bar-chart.tsx";
import { type ChartConfig, createChartData, getDefaultConfig, isStreamOutput } from "./chart-data.ts";
import { LineChart } from "./line-chart.tsx";

/** A chart of `rows`, which must have a `_time`, with selectors for the value column, the key column and the x axis. */
export function Chart({ columns, rows }: { columns: ColumnInfo[]; rows: readonly Row[] }): VNode {
  const [overrides, setOverrides] = useState<Partial<ChartConfig>>({});
  const chart = useMemo(() => {
    const defaults = getDefaultConfig(columns, rows);
    if (!defaults) return undefined;
    const isValid = (name?: string): boolean => name === undefined || columns.some((column) => column.name === name);
    const config = { ...defaults, ...(isValid(overrides.valueColumn) && isValid(overrides.keyColumn) && overrides) };
    return { config, data: createChartData(rows, config) };
  }, [columns, rows, overrides]);
  if (!chart) return <p class="hint padded">No chart: the query has no numeric column.</p>;

  const { config, data } = chart;
  const renderSelect = (label: string, field: keyof ChartConfig, options: string[][]): VNode => (
    <label class="hint">
      {label}
      <select
        value={config[field] ?? ""}
        onChange={(event) => setOverrides({ ...overrides, [field]: event.currentTarget.value || undefined })}
      >
        {options.map(([value, text = value]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
  const toOption = (column: ColumnInfo): string[] => [column.name];
  const seqOptions = isStreamOutput(rows) ? [["_seq", "row number"]] : [];
  const isBarChart = config.xAxis === "latest";

  return (
    <div class="chart">
      <div class="toolbar">
        {renderSelect("Show", "valueColumn", columns.filter(isNumericColumn).map(toOption))}
        {renderSelect("for each", "keyColumn", [["", "(all rows)"], ...columns.map(toOption)])}
        {renderSelect("by", "xAxis", [["_time", "time"], ...seqOptions, ["latest", "latest values"]])}
        {!isBarChart && data.omittedSeriesCount > 0 && (
          <span class="hint">{formatCount(data.omittedSeriesCount)} more series not shown</span>
        )}
      </div>
      {isBarChart ? <BarChart rows={rows} config={config} /> : <LineChart data={data} config={config} />}
    </div>
  );
}

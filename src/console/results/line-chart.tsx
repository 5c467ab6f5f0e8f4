import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { type ChartConfig, type ChartData, formatNumber } from "./chart-data.ts";

const HEIGHT_PX = 260;
/** These have enough contrast in both the light and the dark theme. */
const SERIES_COLORS = ["#1098ad", "#f08c00", "#845ef7", "#e64980", "#40a44f", "#4c7df0", "#b0793f", "#868e96"];
const AXIS_STYLE: uPlot.Axis = {
  stroke: "#7a8691",
  font: "12px system-ui, sans-serif",
  grid: { stroke: "#8882", width: 1 },
  ticks: { show: false },
};
const VALUE_TICK_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const DATE_SUFFIX = "\n{YYYY}-{MM}-{DD}";
/** Per row: the tick interval in ms, the label, and suffixes for a new year, month, day, hour, minute and second. */
const TIME_TICK_FORMATS = [
  [365 * 86_400_000, "{YYYY}", null, null, null, null, null, null, 1],
  [86_400_000, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [60_000, "{HH}:{mm}", DATE_SUFFIX, null, DATE_SUFFIX, null, null, null, 1],
  [1000, "{HH}:{mm}:{ss}", DATE_SUFFIX, null, DATE_SUFFIX, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}.{fff}", DATE_SUFFIX, null, DATE_SUFFIX, null, null, null, 1],
];

function formatTime(epochMs: number): string {
  return new Date(epochMs).toISOString().replace("T", " ").slice(0, -1);
}

/** The legend shows the value under the pointer, or the latest value if the pointer is outside the chart. */
function createLegendFormatter(formatValue: (value: number) => string): uPlot.Series.Value {
  return (plot, hoveredValue, seriesIndex, index) => {
    const value = index === null ? Array.from(plot.data[seriesIndex] ?? []).findLast(Number.isFinite) : hoveredValue;
    return typeof value === "number" ? formatValue(value) : "–";
  };
}

function createPlotOptions(labels: string[], isTimeAxis: boolean, width: number): uPlot.Options {
  const value = createLegendFormatter(formatNumber);
  return {
    width,
    height: HEIGHT_PX,
    ms: 1,
    padding: [12, 36, 0, 0],
    tzDate: (epochMs) => uPlot.tzDate(new Date(epochMs), "Etc/UTC"),
    scales: { x: { time: isTimeAxis } },
    cursor: { y: false },
    axes: [
      { ...AXIS_STYLE, space: 100, ...(isTimeAxis && { values: TIME_TICK_FORMATS }) },
      { ...AXIS_STYLE, size: 64, values: (_, ticks) => ticks.map(VALUE_TICK_FORMAT.format) },
    ],
    series: [
      isTimeAxis ? { label: "UTC", value: createLegendFormatter(formatTime) } : { label: "Row", value },
      ...labels.map((label, index) => ({ label, stroke: SERIES_COLORS[index], width: 1.75, value })),
    ],
  };
}

export function LineChart({ data, config }: { data: ChartData; config: ChartConfig }): VNode {
  const containerRef = useRef<HTMLDivElement>(null);
  const plotRef = useRef<uPlot>(null);
  const labels = data.series.map(({ label }) => label);
  const isTimeAxis = config.xAxis === "_time";

  useEffect(() => {
    const container = containerRef.current as HTMLDivElement;
    const plot = new uPlot(createPlotOptions(labels, isTimeAxis, container.clientWidth), [], container);
    const resizeObserver = new ResizeObserver(() => plot.setSize({ width: container.clientWidth, height: HEIGHT_PX }));
    resizeObserver.observe(container);
    plotRef.current = plot;
    return () => {
      resizeObserver.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify(labels), isTimeAxis]);

  useEffect(() => plotRef.current?.setData([data.xValues, ...data.series.map(({ yValues }) => yValues)]), [data]);

  return <div class="line-chart" role="img" aria-label={`Chart of ${config.valueColumn}`} ref={containerRef} />;
}

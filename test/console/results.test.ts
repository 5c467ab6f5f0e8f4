import { describe, expect, test } from "vitest";
import { ApiError, type PageOptions } from "../../src/client/index.ts";
import { computeLayout } from "../../src/console/group/graph-layout.ts";
import { createChartData, getDefaultConfig, MAX_SERIES } from "../../src/console/results/chart-data.ts";
import { advanceTail, EMPTY_TAIL } from "../../src/console/results/log-tail.ts";

const columns = [
  { name: "k", type: "VARCHAR" },
  { name: "v", type: "DOUBLE" },
];
const createRow = (seq: number, timeMs: number, k: string, v: unknown) => ({
  _seq: seq,
  _time: new Date(timeMs).toISOString(),
  k,
  v,
});

describe("advanceTail", () => {
  /** A fake log with at most three rows per page. The rows before `oldest` have expired. */
  function createLog(oldest = 1) {
    const servedSeqs: number[] = [];
    const readPage = async ({ after = 0, limit = 0 }: PageOptions) => {
      if (after + 1 < oldest) throw new ApiError("OUTPUT_EXPIRED", 410, "Expired.", { oldest });
      const rows = Array.from({ length: Math.min(limit, 3) }, (_, index) => createRow(after + index + 1, 0, "a", 1));
      servedSeqs.push(...rows.map((row) => row._seq));
      return { columns, rows, next: after + rows.length, more: false };
    };
    return { readPage, servedSeqs };
  }
  const getSeqs = (tail: typeof EMPTY_TAIL) => tail.rows.map((row) => row._seq);

  test("reads each row once, and skips rows beyond maxRows", async () => {
    const { readPage, servedSeqs } = createLog();
    const tail = await advanceTail(await advanceTail(EMPTY_TAIL, 3, 4, readPage), 5, 4, readPage);
    expect(getSeqs(tail)).toEqual([2, 3, 4, 5]);
    expect(getSeqs(await advanceTail(tail, 1004, 4, readPage))).toEqual([1001, 1002, 1003, 1004]);
    expect(servedSeqs).toEqual([1, 2, 3, 4, 5, 1001, 1002, 1003, 1004]);
  });

  test("continues after expired rows, and restarts if the log was recreated", async () => {
    const tail = await advanceTail(EMPTY_TAIL, 9, 100, createLog(8).readPage);
    expect(getSeqs(tail)).toEqual([8, 9]);
    expect(getSeqs(await advanceTail(tail, 2, 100, createLog().readPage))).toEqual([1, 2]);
  });
});

describe("chart data", () => {
  test("has one series per key, with a gap at a null value", () => {
    const rows = [
      createRow(1, 0, "b", 1),
      createRow(2, 0, "a", 2n),
      createRow(3, 5, "a", null),
      createRow(4, 9, "b", "3.5"),
    ];
    expect(createChartData(rows, { valueColumn: "v", keyColumn: "k", xAxis: "_time" })).toEqual({
      xValues: [0, 5, 9],
      series: [
        { label: "a", yValues: [2, null, undefined] },
        { label: "b", yValues: [1, undefined, 3.5] },
      ],
      omittedSeriesCount: 0,
    });
  });

  test("counts the keys beyond MAX_SERIES", () => {
    const rows = Array.from({ length: 50 }, (_, index) => createRow(index, index, `k${index}`, 1));
    const { series, omittedSeriesCount } = createChartData(rows, { valueColumn: "v", keyColumn: "k", xAxis: "_time" });
    expect([series.length, omittedSeriesCount]).toEqual([MAX_SERIES, 50 - MAX_SERIES]);
  });

  test("does not use a high-cardinality text column as the key", () => {
    const rows = Array.from({ length: 50 }, (_, index) => createRow(index, index, `message ${index}`, 1));
    expect(getDefaultConfig(columns, rows)).toEqual({ valueColumn: "v", keyColumn: undefined, xAxis: "_time" });
  });

  test("plots by _seq if most rows share a timestamp", () => {
    const getXAxis = (times: number[]) =>
      getDefaultConfig(
        columns,
        times.map((timeMs, index) => createRow(index, timeMs, "a", 1)),
      )?.xAxis;
    expect([getXAxis([1, 2, 3]), getXAxis([1, 1, 1]), getXAxis([1, 1, 1, 2, 2])]).toEqual(["_time", "_seq", "_seq"]);
  });
});

test("the graph layout reserves the cells that a long edge crosses", () => {
  const layout = computeLayout([
    { name: "s", inputs: [] },
    { name: "mean", inputs: ["s"] },
    { name: "joined", inputs: ["s", "mean"] },
    { name: "other", inputs: ["s"] },
  ]);
  expect([...layout.values()].map(({ column, row }) => [column, row])).toEqual([
    [0, 0],
    [1, 0],
    [2, 1],
    [1, 2],
  ]);
});

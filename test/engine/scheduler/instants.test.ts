import { expect, test } from "vitest";
import type { JournalEntry } from "../../../src/persistence/codecs/journal-entry.ts";
import {
  addTuples,
  advanceClock,
  advanceTime,
  MemoryStateBackend,
  onArrival,
  SECOND,
  TestScheduler,
  type TimedRow,
} from "./harness.ts";

interface Case {
  title: string;
  queries: Record<string, string>;
  journal: JournalEntry[];
  output: Record<string, TimedRow[]>;
  /** [sequence, seconds, followUpIndex] of every instant. */
  positions: [number, number, number][];
}

/** Outputs the number of tuples in each instant that has any. */
class TupleCounter {
  state = null;
  executeStreamFunc = (inputs: unknown[][]) => [[inputs.flat().length]];
}

const startScheduler = (queries: Case["queries"], journal: JournalEntry[]) =>
  TestScheduler.start(queries, new MemoryStateBackend(journal), { functionClass: TupleCounter });

// biome-ignore format: a table
const CASES: Case[] = [
  {
    title: "evaluates nothing before a time advance",
    queries: { q: "SELECT v FROM e1" },
    journal: [addTuples("e1", [[1, 10]])],
    output: {},
    positions: [],
  },
  {
    title: "evaluates up to and including the time of a time advance",
    queries: { q: "SELECT v FROM e1" },
    journal: [addTuples("e1", [[1, 10], [2, 20], [3, 30]]), advanceTime(2, "e1")],
    output: { q: [[1, 10], [2, 20]] },
    positions: [[1, 1, 0], [2, 2, 0]],
  },
  {
    title: "merges overlapping batches by time, then by journal order",
    queries: { q: "SELECT v FROM e1" },
    journal: [addTuples("e1", [[2, 20], [3, 30]]), addTuples("e1", [[1, 10], [2, 21]]), advanceTime(3, "e1")],
    output: { q: [[1, 10], [2, 20], [2, 21], [3, 30]] },
    positions: [[1, 1, 0], [2, 2, 0], [3, 3, 0]],
  },
  {
    title: "in event time, forms one instant from equal timestamps across batches and streams",
    queries: { q: "$*test.f(e1, e2)" },
    journal: [addTuples("e1", [[1, 0], [1, 0]]), addTuples("e2", [[1, 0], [2, 0]]), addTuples("e1", [[1, 0]]), advanceTime(2, "e1")],
    output: { q: [[1, 4], [2, 1]] },
    positions: [[1, 1, 0], [2, 2, 0]],
  },
  {
    title: "in event time, forms a second instant from tuples that arrive after their time was released",
    queries: { q: "$*test.f(e1)" },
    journal: [addTuples("e1", [[1, 0]]), advanceTime(1, "e1"), addTuples("e1", [[1, 0], [1, 0]]), advanceTime(1, "e1")],
    output: { q: [[1, 1], [1, 2]] },
    positions: [[1, 1, 0], [2, 1, 0]],
  },
  {
    title: "evaluates late tuples at the present time, in one instant per own time, which a filter retains",
    queries: { q: "$*test.f(e1)", copy: "SELECT v FROM e1" },
    journal: [addTuples("e1", [[9, 0]]), advanceTime(9, "e1"), addTuples("e1", [[1, 1], [1, 2], [2, 3]]), advanceTime(9, "e1")],
    output: { q: [[9, 1], [9, 2], [9, 1]], copy: [[9, 0], [1, 1], [1, 2], [2, 3]] },
    positions: [[1, 9, 0], [2, 9, 0], [3, 9, 0]],
  },
  {
    title: "evaluates a stateless query on arrival if the entry says so, and then not in time order",
    queries: { q: "$*test.f(e1)", copy: "SELECT v FROM e1" },
    journal: [onArrival(addTuples("e1", [[2, 20]])), onArrival(addTuples("e1", [[1, 10]])), advanceTime(2, "e1")],
    output: { q: [[1, 1], [2, 1]], copy: [[2, 20], [1, 10]] },
    positions: [[1, 2, 0], [2, 1, 0], [3, 1, 0], [4, 2, 0]],
  },
  {
    title: "advances a query clock alone, so that a tuple is late only for its queries",
    queries: { gone: "DSTREAM (SELECT v FROM e1[RANGE 3 SECOND])", q: "$*test.f(e1)" },
    journal: [addTuples("e1", [[1, 10]]), advanceClock(1, "gone", 4), addTuples("e1", [[2, 20]]), advanceTime(9, "e1")],
    output: { gone: [[4, 10], [5, 20]], q: [[1, 1], [2, 1]] },
    positions: [[1, 1, 0], [2, 4, 0], [3, 2, 0], [3, 5, 0], [3, 9, 0]],
  },
  {
    title: "in processing time, forms one instant per tuple, or per simultaneous batch",
    queries: { q: "$*test.f(p1)" },
    journal: [addTuples("p1", [[1, 0], [1, 0]]), addTuples("p1", [[1, 0], [1, 0], [1, 0]], true), advanceTime(1, "p1")],
    output: { q: [[1, 1], [1, 1], [1, 3]] },
    positions: [[1, 1, 0], [2, 1, 0], [3, 1, 0]],
  },
  {
    title: "in processing time, never puts tuples of two streams in one instant",
    queries: { q: "$*test.f(p1, p2)" },
    journal: [addTuples("p1", [[1, 0]]), addTuples("p2", [[1, 0]]), advanceTime(1, "p1")],
    output: { q: [[1, 1], [1, 1]] },
    positions: [[1, 1, 0], [2, 1, 0]],
  },
  {
    title: "creates no instant before a time domain's first tuple",
    queries: { q: "RSTREAM[1 SECOND] (SELECT COUNT(*) AS n FROM e1[ROWS 5])" },
    journal: [advanceTime(9, "e1")],
    output: {},
    positions: [],
  },
  {
    title: "creates a timer instant when a RANGE window expires, and a final instant at the time advance",
    queries: { q: "DSTREAM (SELECT v FROM e1[RANGE 3 SECOND])" },
    journal: [addTuples("e1", [[1, 10]]), advanceTime(9, "e1")],
    output: { q: [[4, 10]] },
    positions: [[1, 1, 0], [1, 4, 0], [1, 9, 0]],
  },
  {
    title: "merges a timer and an arrival of the same time into one instant",
    queries: { q: "ISTREAM (SELECT SUM(v) AS total FROM e1[RANGE 3 SECOND])" },
    journal: [addTuples("e1", [[1, 10], [4, 5]]), advanceTime(4, "e1")],
    output: { q: [[1, 10], [4, 5]] },
    positions: [[1, 1, 0], [2, 4, 0]],
  },
  {
    title: "creates a timer instant at each multiple of an RSTREAM period",
    queries: { q: "RSTREAM[2 SECOND] (SELECT v FROM e1[ROWS 1])" },
    journal: [addTuples("e1", [[1, 10], [5, 50]]), advanceTime(6, "e1")],
    output: { q: [[2, 10], [4, 10], [6, 50]] },
    positions: [[1, 1, 0], [1, 2, 0], [1, 4, 0], [2, 5, 0], [2, 6, 0]],
  },
  {
    title: "expires a NOW window in a follow-up instant, before the next tuple of the same time",
    queries: { q: "DSTREAM (SELECT v FROM p1[NOW])" },
    journal: [addTuples("p1", [[1, 10], [1, 11]]), advanceTime(1, "p1")],
    output: { q: [[1, 10], [1, 11]] },
    positions: [[1, 1, 0], [1, 1, 1], [2, 1, 0], [2, 1, 1]],
  },
  {
    title: "numbers the follow-up instants of chained NOW windows",
    queries: { first: "DSTREAM (SELECT v FROM e1[NOW])", next: "DSTREAM (SELECT v FROM first[NOW])" },
    journal: [addTuples("e1", [[1, 10]]), advanceTime(1, "e1")],
    output: { first: [[1, 10]], next: [[1, 10]] },
    positions: [[1, 1, 0], [1, 1, 1], [1, 1, 2]],
  },
  {
    title: "adds reference tuples to the next arrival, whatever their timestamps",
    queries: { q: "$*test.f(e1, p1)", copy: "SELECT v FROM p1" },
    journal: [addTuples("p1", [[500, 7], [600, 8]]), addTuples("e1", [[1, 0], [2, 0]]), advanceTime(2, "e1")],
    output: { q: [[1, 3], [2, 1]], copy: [[1, 7], [1, 8]] },
    positions: [[1, 1, 0], [2, 2, 0]],
  },
  {
    title: "does not deliver reference tuples on a time advance alone",
    queries: { q: "$*test.f(e1, p1)" },
    journal: [addTuples("e1", [[1, 0]]), advanceTime(1, "e1"), addTuples("p1", [[2, 7]]), advanceTime(9, "e1")],
    output: { q: [[1, 1]] },
    positions: [[1, 1, 0], [1, 9, 0]],
  },
  {
    title: "delivers reference tuples at the next multiple of a period, even if the RSTREAM has no rows",
    queries: { q: "$*test.f(e1, p1)", empty: "RSTREAM[4 SECOND] (SELECT v FROM e1[ROWS 1] WHERE v < 0)" },
    journal: [addTuples("e1", [[1, 0]]), advanceTime(1, "e1"), addTuples("p1", [[500, 7]]), advanceTime(9, "e1")],
    output: { q: [[1, 1], [4, 1]] },
    positions: [[1, 1, 0], [2, 4, 0], [2, 9, 0]],
  },
  {
    title: "advances only the time domain that a time advance names",
    queries: { a: "SELECT v FROM e1", b: "SELECT v FROM e2" },
    journal: [addTuples("e1", [[1, 10]]), addTuples("e2", [[1, 20]]), advanceTime(1, "e2")],
    output: { b: [[1, 20]] },
    positions: [[1, 1, 0]],
  },
  {
    title: "increments the sequence at each change of time domain, so that positions increase while time decreases",
    queries: { a: "SELECT v FROM e1", b: "DSTREAM (SELECT v FROM e2[RANGE 1 SECOND])" },
    journal: [addTuples("e2", [[1, 20]]), advanceTime(1, "e2"), addTuples("e1", [[8, 10]]), advanceTime(8, "e1"), advanceTime(2, "e2")],
    output: { a: [[8, 10]], b: [[2, 20]] },
    positions: [[1, 1, 0], [2, 8, 0], [3, 2, 0]],
  },
];

test.each(CASES.map((testCase) => [testCase.title, testCase] as const))("%s", async (_, testCase) => {
  const run = await (await startScheduler(testCase.queries, testCase.journal)).evaluate();
  expect(run.commitOutput()).toEqual(testCase.output);
  expect(run.positions).toEqual(testCase.positions);
});

// biome-ignore format: a table
const THREE_TUPLES = [addTuples("e1", [[1, 10], [2, 20], [7, 70]]), advanceTime(2, "e1")];

test("reports a journal entry as completed only after its last instant", async () => {
  const run = await startScheduler({ q: "ISTREAM (SELECT v FROM e1[ROWS 5])" }, THREE_TUPLES);
  await run.evaluate({ sequence: 1, time: SECOND, followUpIndex: 0 });
  expect(run.scheduler.getProgress()).toMatchObject({ lastCompletedEntry: 1, queries: [{ name: "q", stateRows: 1 }] });
  await run.evaluate();
  const progress = run.scheduler.getProgress();
  expect(progress).toMatchObject({ lastCompletedEntry: 2, queries: [{ name: "q", stateRows: 2 }] });
  expect(progress.streams).toContainEqual({ name: "e1", consumedCount: 2, omittedCount: 0, time: 2 * SECOND });
});

test.each([
  ["buffered tuple", "SELECT v FROM e1", 7],
  ["timer", "DSTREAM (SELECT v FROM e1[RANGE 3 SECOND])", 4],
])("reports the next %s as the time domain's next instant", async (_, query, expectedSeconds) => {
  const run = await (await startScheduler({ q: query }, THREE_TUPLES)).evaluate();
  const times = run.scheduler.graph.domains.map((domain) => domain.getNextInstantTime() / SECOND);
  expect(times).toEqual([expectedSeconds, Infinity, Infinity, Infinity]);
});

test("steps a downstream query only after an asynchronous function has returned", async () => {
  class AsyncDoubler {
    state = null;
    executeStreamFunc = async ([tuples]: [number][][]) => tuples.map(([v]) => [2 * v]);
  }
  const queries = { q: "$*test.f(e1)", downstream: "SELECT v + 1 AS v FROM q" };
  const run = await TestScheduler.start(queries, new MemoryStateBackend(THREE_TUPLES), { functionClass: AsyncDoubler });
  expect((await run.evaluate()).commitOutput().downstream).toEqual([
    [1, 21],
    [2, 41],
  ]);
});

test("fails before a gap whose rows would exceed the limit, counted from the last arrival", async () => {
  // Each period emits 10,000 rows, and the state raises the limit of 10,000,000 by 1,000,000.
  const state = Array.from({ length: 10_000 }, (): [number, number] => [0, 0]);
  const journal = [addTuples("e1", [...state, [10, 0], [1112, 0]]), advanceTime(5000, "e1")];
  const queries = { copy: "SELECT v FROM e1", q: "RSTREAM[1 SECOND] (SELECT v FROM e1[ROWS 10000])" };
  const failure = await (await startScheduler(queries, journal)).evaluateUntilFailure();
  expect(failure).toMatchObject({
    code: "EVALUATION_FAILED",
    message: expect.stringContaining(
      "query q would output about 11,010,000 rows for the gap, and the limit is 11,000,000",
    ),
    queryIndex: 1,
    time: 11 * SECOND,
    isGap: true,
  });
});

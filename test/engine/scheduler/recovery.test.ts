import { describe, expect, test } from "vitest";
import { deserializeBatch } from "../../../src/columnar/serialization.ts";
import { INITIAL_POSITION } from "../../../src/persistence/codecs/progress.ts";
import {
  addTuples,
  advanceClock,
  advanceTime,
  MemoryStateBackend,
  onArrival,
  SECOND,
  TestScheduler,
  type TimedRow,
  toPosition,
  toRows,
} from "./harness.ts";

type Inputs = [v: number][][];

class SumWithState {
  state = 0;
  executeStreamFunc([tuples]: Inputs) {
    for (const [v] of tuples) this.state += v;
    return [[this.state]];
  }
}

class SumWithoutState {
  #sum = 0;
  executeStreamFunc([tuples]: Inputs) {
    for (const [v] of tuples) this.#sum += v;
    return [[this.#sum]];
  }
}

// biome-ignore format: a table
const JOURNAL = [
  addTuples("e1", [[1, 1], [2, 2], [2, 3], [6, 4]]),
  addTuples("p1", [[50, 5], [50, 6]]),
  advanceTime(2, "e1"),
  addTuples("e2", [[1, 7], [3, 8]]),
  advanceTime(50, "p1"),
  advanceTime(9, "e2", "e1"),
];

/** Also has a query clock's advance, and a batch with late tuples that is evaluated on arrival. */
// biome-ignore format: a table
const DISORDERED_JOURNAL = JOURNAL.toSpliced(3, 0, advanceClock(2, "q", 5), onArrival(addTuples("e1", [[1, 9], [3, 10], [6, 11]])));

function concatOutputs(...outputs: Record<string, TimedRow[]>[]) {
  const result: Record<string, TimedRow[]> = {};
  for (const [name, rows] of outputs.flatMap(Object.entries)) result[name] = [...(result[name] ?? []), ...rows];
  return result;
}

describe.each<[string, Record<string, string>, unknown?]>([
  ["timers", { q: "DSTREAM (SELECT v FROM e1[RANGE 2 SECOND])", r: "RSTREAM[3 SECOND] (SELECT v FROM e1[ROWS 2])" }],
  ["follow-up instants", { q: "DSTREAM (SELECT v FROM p1[NOW])", r: "DSTREAM (SELECT v FROM q[NOW])" }],
  [
    "follow-up instants on a query clock",
    { q: "DSTREAM (SELECT v FROM e1[RANGE 2 SECOND])", r: "DSTREAM (SELECT v FROM q[NOW])" },
  ],
  ["separate time domains", { q: "DSTREAM (SELECT v FROM e1[RANGE 5 SECOND])", r: "SELECT v FROM e2" }],
  [
    "stateless queries",
    { f: "SELECT v FROM e1", q: "DSTREAM (SELECT v FROM f[RANGE 2 SECOND])", r: "SELECT v FROM f" },
  ],
  [
    "an absence query and a SLIDE window that feed one query",
    {
      q: "DSTREAM (SELECT v FROM e1[RANGE 2 SECOND])",
      w: "RSTREAM (SELECT SUM(v) AS v FROM e1[RANGE 4 SECOND SLIDE 4 SECOND])",
      r: "DSTREAM (SELECT v FROM q[NOW] UNION ALL SELECT v FROM w[NOW])",
    },
  ],
  [
    "a lookup in a relation that is ahead",
    {
      q: "DSTREAM (SELECT v FROM e1[RANGE 2 SECOND])",
      j: "ISTREAM (SELECT e1.v FROM e1[NOW] LEFT JOIN q[ROWS 1] ON e1.v = q.v)",
      r: "RSTREAM (SELECT SUM(v) AS v FROM j[RANGE 4 SECOND SLIDE 4 SECOND])",
    },
  ],
  ["a reference stream", { q: "ISTREAM (SELECT e1.v, p1.v AS w FROM e1[NOW], p1[ROWS 1])" }],
  ["a function with state", { q: "$*test.f(e1)", r: "ISTREAM (SELECT SUM(v) AS v FROM q[ROWS 2])" }, SumWithState],
  ["a function without state", { q: "$*test.f(e1)", r: "DSTREAM (SELECT v FROM q[ROWS 1])" }, SumWithoutState],
])("with %s", (_, queries, functionClass) => {
  test("a restart from any checkpoint and any later committed position outputs each row exactly once", async () => {
    const reference = await TestScheduler.start(queries, new MemoryStateBackend(DISORDERED_JOURNAL), { functionClass });
    const expectedOutput = (await reference.evaluate()).commitOutput();
    expect(Object.keys(expectedOutput)).toEqual(Object.keys(queries));
    const positions = [INITIAL_POSITION, ...reference.positions.map(toPosition)];

    for (const [i, checkpointPosition] of positions.entries()) {
      for (const committedPosition of positions.slice(i)) {
        const backend = new MemoryStateBackend(DISORDERED_JOURNAL);
        const first = await TestScheduler.start(queries, backend, { functionClass });
        const outputs = [(await first.evaluate(checkpointPosition)).commitOutput()];
        const checkpoint = await first.scheduler.createCheckpoint([]);
        // A replay reads only the output that was stored after the checkpoint.
        for (const records of Object.values(backend.storedOutput)) records.length = 0;
        outputs.push((await first.evaluate(committedPosition)).commitOutput());

        const second = await TestScheduler.start(queries, backend, { functionClass, checkpoint, committedPosition });
        expect(second.scheduler.isReplaying).toBe(committedPosition !== checkpointPosition);
        outputs.push((await second.evaluate()).commitOutput());
        expect(concatOutputs(...outputs)).toEqual(expectedOutput);
        expect(second.positions).toEqual(reference.positions.slice(i));
        expect(second.scheduler.getProgress()).toEqual(reference.scheduler.getProgress());
      }
    }
  });
});

describe("replay", () => {
  const AFTER_SECOND_CALL = toPosition([2, 2, 0]);

  test("passes a function's stored rows to downstream queries, not its new results", async () => {
    const createConstantFunction = (value: number) =>
      class {
        state = null;
        executeStreamFunc = () => [[value]];
      };
    const queries = { q: "$*test.f(e1)", total: "ISTREAM (SELECT SUM(v) AS v FROM q[ROWS 9])" };
    const backend = new MemoryStateBackend(JOURNAL);
    const first = await TestScheduler.start(queries, backend, { functionClass: createConstantFunction(1) });
    (await first.evaluate(AFTER_SECOND_CALL)).commitOutput();
    const options = { functionClass: createConstantFunction(100), committedPosition: AFTER_SECOND_CALL };
    const second = await (await TestScheduler.start(queries, backend, options)).evaluate();
    expect(second.commitOutput()).toEqual({ q: [[6, 100]], total: [[6, 102]] });
  });

  test("omits the calls from a cutoff on, until the committed position", async () => {
    const run = await TestScheduler.start({ q: "$*test.f(e1)" }, new MemoryStateBackend(JOURNAL), {
      functionClass: SumWithState,
      committedPosition: AFTER_SECOND_CALL,
      replayCutoffs: [[0, 2]],
    });
    expect((await run.evaluate()).commitOutput()).toEqual({ q: [[6, 1 + 4]] });
  });

  test("passes the calls that were recorded without an instance to the replacement code", async () => {
    const [queries, backend] = [{ q: "$*test.f(e1)" }, new MemoryStateBackend(JOURNAL)];
    const recorder = await (await TestScheduler.start(queries, backend)).evaluate(AFTER_SECOND_CALL);
    const checkpoint = await recorder.scheduler.createCheckpoint([]);
    expect(checkpoint.queries).toMatchObject([{ name: "q", stateChunks: [], callCount: 2, historyChunks: [1] }]);
    const replacement = await TestScheduler.start(queries, backend, { functionClass: SumWithState, checkpoint });
    expect((await replacement.evaluate()).commitOutput()).toEqual({ q: [[6, 10]] });
  });
});

test("a checkpoint requires the journal entry of a spilled batch, and a restore reads it when it is due", async () => {
  const largeBatch = addTuples("e1", [[2, 20, "x".repeat(9 * 2 ** 20)]]);
  const journal = [largeBatch, addTuples("e1", [[3, 30]]), addTuples("e1", [[1, 10]]), advanceTime(1, "e1")];
  const [queries, backend] = [{ q: "SELECT v FROM e1" }, new MemoryStateBackend([...journal, advanceTime(3, "e1")])];
  const first = await (await TestScheduler.start(queries, backend)).evaluate(toPosition([1, 1, 0]));
  const checkpoint = await first.scheduler.createCheckpoint([]);
  expect(checkpoint).toMatchObject({ lastEntry: 5, firstRequiredEntry: 2 });
  const second = await (await TestScheduler.start(queries, backend, { checkpoint })).evaluate();
  expect(concatOutputs(first.commitOutput(), second.commitOutput()).q.join(" ")).toBe("1,10 2,20 3,30");
});

describe("skip", () => {
  // biome-ignore format: a table
  const journal = [addTuples("e1", [[1, 1, "a"], [2, 1000, "b"], [2, 2, "c"], [9, 3, "d"]]), advanceTime(20, "e1")];

  /** Fails once, then evaluates again up to the failure, as the server does before a skip. */
  async function evaluateUpToFailure(queries: Record<string, string>) {
    const backend = new MemoryStateBackend(journal);
    const failure = await (await TestScheduler.start(queries, backend)).evaluateUntilFailure();
    return {
      backend,
      failure,
      run: await (await TestScheduler.start(queries, backend)).evaluate(failure.lastCompleted),
    };
  }

  test("sets aside all tuples of the failed instant with all their columns, and keeps the state", async () => {
    const queries = { q: "ISTREAM (SELECT SUM(CAST(v AS TINYINT)) AS total FROM e1[ROWS 9])" };
    const { backend, failure, run } = await evaluateUpToFailure(queries);
    expect(failure).toMatchObject({ queryIndex: 0, time: 2 * SECOND, lastCompleted: toPosition([1, 1, 0]) });
    const result = await run.scheduler.skipInstant(failure);
    expect(result?.resetQueries).toEqual([]);
    expect(result?.setAside.map(({ stream, batch }) => [stream, toRows(deserializeBatch(batch)).join(" ")])).toEqual([
      ["e1", "2,1000,b 2,2,c"],
    ]);
    const checkpoint = await run.scheduler.createCheckpoint([]);
    const resumed = await (await TestScheduler.start(queries, backend, { checkpoint })).evaluate();
    expect(resumed.commitOutput()).toEqual({ q: [[9, 1 + 3]] });
    expect(resumed.scheduler.getProgress().streams[0].consumedCount).toBe(4);
  });

  test("evaluates a timer instant without the failed query, and resets that query", async () => {
    const queries = {
      expired: "DSTREAM (SELECT v FROM e1[RANGE 3 SECOND])",
      failing: "ISTREAM (SELECT SUM(CAST(v AS TINYINT)) AS total FROM expired[ROWS 9])",
    };
    const { backend, failure, run } = await evaluateUpToFailure(queries);
    expect(failure).toMatchObject({ queryIndex: 1, time: 5 * SECOND });
    run.commitOutput();
    expect(await run.scheduler.skipInstant(failure)).toEqual({ setAside: [], resetQueries: ["failing"] });
    expect(run.commitOutput().expired.join(" ")).toBe("5,1000 5,2");
    const checkpoint = await run.scheduler.createCheckpoint(["failing"]);
    const resumed = await (await TestScheduler.start(queries, backend, { checkpoint })).evaluate();
    expect(resumed.commitOutput()).toEqual({ expired: [[12, 3]], failing: [[12, 3]] });
  });

  test.each([
    ["the next instant has a different time", toPosition([1, 1, 0]), 9],
    ["the next instant is only a time advance", toPosition([3, 9, 0]), 20],
  ])("does nothing if %s", async (_, stopAt, failureSeconds) => {
    const run = await TestScheduler.start({ q: "SELECT v FROM e1" }, new MemoryStateBackend(journal));
    const progress = (await run.evaluate(stopAt)).scheduler.getProgress();
    const failure = { code: "EVALUATION_FAILED", message: "", lastCompleted: stopAt } as const;
    expect(
      await run.scheduler.skipInstant({ ...failure, time: failureSeconds * SECOND, queryIndex: 0 }),
    ).toBeUndefined();
    expect(run.scheduler.getProgress()).toEqual(progress);
  });
});

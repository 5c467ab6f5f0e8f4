// Restores random query graphs after every instant of a random journal with late tuples and query clock advances.
// CASES sets the number of cases, and SEED the first seed.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import {
  addTuples,
  advanceClock,
  advanceTime,
  MemoryStateBackend,
  onArrival,
  TestScheduler,
  toPosition,
} from "./harness.ts";

/** A and B are streams, and R is a relation. */
const TEMPLATES = [
  "SELECT v FROM A WHERE v > 1",
  "DSTREAM (SELECT DISTINCT v FROM A[RANGE 2])",
  "DSTREAM (SELECT v FROM R)",
  "DSTREAM (SELECT v FROM A[NOW])",
  "ISTREAM (SELECT DISTINCT v FROM A[RANGE 3])",
  "ISTREAM (SELECT v FROM A[ROWS 2])",
  "ISTREAM (SELECT MAX(v) AS v FROM A[RANGE 3] HAVING COUNT(*) > 0)",
  "ISTREAM (SELECT x.v FROM A[NOW] x LEFT JOIN R y ON x.v = y.v)",
  "ISTREAM (SELECT x.v FROM A[NOW] x, B[RANGE 3] y WHERE x.v = y.v)",
  "ISTREAM (SELECT x.v FROM A[RANGE 2] x, B[RANGE 3] y WHERE x.v = y.v)",
  "ISTREAM (SELECT v FROM A[NOW] UNION ALL SELECT v FROM B[NOW])",
  "RSTREAM (SELECT v FROM A[RANGE 4 SLIDE 4] GROUP BY v)",
  "RSTREAM (SELECT v FROM A[RANGE 4 SLIDE 2])",
  "RSTREAM[3] (SELECT v FROM A[ROWS 1])",
];
const query = fc.record({ template: fc.constantFrom(...TEMPLATES), a: fc.nat(20), b: fc.nat(20) });
const step = fc.record({
  tuples: fc.array(fc.tuple(fc.integer({ min: -3, max: 3 }), fc.nat(3)), { minLength: 1, maxLength: 3 }),
  isOnArrival: fc.boolean(),
  elapsed: fc.nat(3),
  clock: fc.nat(20),
  lead: fc.nat(6),
});
const testCase = fc.record({
  queries: fc.array(query, { minLength: 3, maxLength: 6 }),
  steps: fc.array(step, { minLength: 3, maxLength: 5 }),
});

const firstSeed = Number(process.env.SEED ?? 1);
const seeds = Array.from({ length: Number(process.env.CASES ?? 20) }, (_, i) => firstSeed + i);

test.each(seeds)("a restore changes no position and no row (seed %i)", async (seed) => {
  const [generated] = await fc.sample(testCase, { seed, numRuns: 1, unbiased: true });
  const queries: Record<string, string> = { recent: "SELECT v FROM e1[RANGE 2]" };
  for (const [index, { template, a, b }] of generated.queries.entries()) {
    const getInput = (choice: number) => (choice % (index + 1) === index ? "e1" : `q${choice % (index + 1)}`);
    const inputs: Record<string, string> = { A: getInput(a), B: getInput(b), R: "recent" };
    queries[`q${index}`] = template.replace(/\b[ABR]\b/g, (name) => inputs[name]);
  }
  const { domains } = (await TestScheduler.start(queries, new MemoryStateBackend([]))).scheduler.graph;
  const clocks = domains.flatMap((domain) => domain.clocks);
  let time = 10;
  const journal = generated.steps.flatMap(({ tuples, isOnArrival, elapsed, clock, lead }) => {
    const rows = tuples.map(([offset, v]): [number, number] => [time + offset, v]);
    const batch = addTuples(
      "e1",
      rows.sort(([a], [b]) => a - b),
    );
    time += elapsed;
    return [
      isOnArrival ? onArrival(batch) : batch,
      advanceClock(time, clocks[clock % clocks.length].name, time + lead),
    ];
  });
  journal.push(advanceTime(time + 10, "e1"));

  const reference = await TestScheduler.start(queries, new MemoryStateBackend(journal));
  const expectedOutput = (await reference.evaluate()).commitOutput();
  // Each instant runs on a scheduler that is restored from the checkpoint after the previous one.
  const backend = new MemoryStateBackend(journal);
  const output: typeof expectedOutput = {};
  let run = await TestScheduler.start(queries, backend);
  for (const position of reference.positions) {
    await run.evaluate(toPosition(position));
    expect(run.positions, JSON.stringify(queries)).toEqual([position]);
    for (const [name, rows] of Object.entries(run.commitOutput())) output[name] = [...(output[name] ?? []), ...rows];
    run = await TestScheduler.start(queries, backend, { checkpoint: await run.scheduler.createCheckpoint([]) });
  }
  expect(output, JSON.stringify(queries)).toEqual(expectedOutput);
  expect(run.scheduler.getProgress().streams).toEqual(reference.scheduler.getProgress().streams);
});

// Compares the operators with the reference interpreter on generated queries and inputs.
// A long run: CASES=100000 SEED=1 npx vitest run test/engine/select/differential.test.ts
import assert from "node:assert/strict";
import { expect, test } from "vitest";
import { EvaluationError } from "../../../src/common/errors.ts";
import type { LogicalSelectQuery } from "../../../src/cql/logical-plan.ts";
import { planFile } from "../../support/plan.ts";
import { CaseGenerator, TICK } from "./case-generator.ts";
import { type InstantInput, type Row, type RowsByName, SelectHarness, toRows } from "./harness.ts";
import { formatRow, JoinTooLargeError, ReferenceInterpreter } from "./reference-interpreter.ts";

const CASES = Number(process.env.CASES ?? 1000);
const SEED = Number(process.env.SEED ?? 1);
/** Longer than any chain of windows, so that all state expires. */
const TRAILING_TICKS = 24;

function assertSameRows(actual: Row[], expected: Row[], { name, relation, toStream }: LogicalSelectQuery) {
  // If the ORDER BY keys are not selected, it is unspecified which of two equal rows ISTREAM or DSTREAM cancels.
  const isOrdered = relation.kind === "select" && relation.order && (!toStream || toStream.kind === "rstream");
  const formatRows = (rows: Row[]) => (isOrdered ? rows.map(formatRow) : rows.map(formatRow).sort());
  assert.deepEqual({ [name]: formatRows(actual) }, { [name]: formatRows(expected) });
}

/** The operators must report the relevant omissions, and may report the others. */
function assertOmittedRows(harness: SelectHarness, reference: ReferenceInterpreter, query: LogicalSelectQuery) {
  const omissions = reference.findOmissions(query.relation);
  for (const inputName of query.inputs) {
    const actual = harness.getOmittedRows(query.name, inputName);
    const expected = omissions.filter(
      (omission) => omission.inputName === inputName && (omission.isRelevant || actual.has(omission.row)),
    );
    assert.deepEqual(
      actual,
      new Set(expected.map(({ row }) => row)),
      `${query.name} omitted other rows of ${inputName}.`,
    );
  }
}

function catchEvaluationError<T>(operation: () => T): T | EvaluationError {
  try {
    return operation();
  } catch (error) {
    if (error instanceof EvaluationError) return error;
    throw error;
  }
}

/** Returns the number of compared rows. The operators get the instants that they request, and a few random others. */
function runCase(generator: CaseGenerator, text: string) {
  const plan = planFile(text, []);
  const queries = plan.queries as LogicalSelectQuery[];
  const reference = new ReferenceInterpreter(plan);
  const hasReferenceStreams = generator.nextBoolean(0.1);
  const harness = new SelectHarness(plan, { hasReferenceStreams });
  let restored = harness.saveAndRestore();
  let comparedCount = 0;

  function evaluateInstant(instant: InstantInput) {
    const { time, tuples, tupleTimes } = instant;
    assert.ok(harness.getNextTimerTime() >= time, "A timer is earlier than the current instant.");
    const isStepped = tuples || harness.getNextTimerTime() === time || generator.nextBoolean(0.1);
    const outputs = isStepped ? catchEvaluationError(() => harness.step(time, tuples, tupleTimes)) : {};
    reference.step(instant, (query, rows) => {
      // A pushed condition is also evaluated on a late tuple that its window omits, as it would have been on time.
      if (outputs instanceof EvaluationError && reference.findOmissions(query.relation).length > 0) throw outputs;
      const { output, outputTime } = harness.getExecutor(query.name);
      const actualRows = isStepped ? toRows(output) : [];
      assertSameRows(actualRows, rows, query);
      comparedCount += rows.length;
      if (rows.length > 0) assert.ok([time, ...Object.values(tupleTimes ?? {})].includes(outputTime));
      return { rows: actualRows, time: outputTime };
    });
    if (outputs instanceof EvaluationError) {
      if (queries.some(({ relation }) => reference.findOmissions(relation).length > 0)) throw outputs;
      assert.fail(`The operators threw, but the reference did not: ${outputs.message}`);
    }
    for (const query of queries.filter(({ toStream }) => !toStream)) {
      assertSameRows(harness.getContents(query.name), reference.relations[query.name], query);
      comparedCount += reference.relations[query.name].length;
    }
    if (isStepped) {
      for (const query of queries) assertOmittedRows(harness, reference, query);
      const formatOutputs = (byName: RowsByName) => Object.values(byName).map((rows) => rows.map(formatRow));
      assert.deepEqual(
        formatOutputs(restored.step(time, tuples, tupleTimes)),
        formatOutputs(outputs),
        "A restore or a rebuild changed the output.",
      );
      if (generator.nextBoolean(0.1)) restored = restored.saveAndRestore();
      for (const query of restored.executors.values()) if (generator.nextBoolean(0.1)) query.rebuildOperators();
      assert.equal(restored.getNextTimerTime(), harness.getNextTimerTime());
      assert.deepEqual(restored.getLastDeadlines(), harness.getLastDeadlines());
      assert.equal(restored.getStateRowCount(), harness.getStateRowCount());
    }
    if (reference.needsFollowUp) evaluateInstant({ time });
  }

  const instants = generator.generateInstants();
  const allStateExpires = !/ROWS|UNBOUNDED|COUNT/.test(text);
  try {
    let now = instants[0].time;
    for (const instant of instants) {
      for (now += TICK; now < instant.time; now += TICK) evaluateInstant({ time: now });
      now = instant.time;
      evaluateInstant(instant);
    }
    for (let tick = 1; tick <= (allStateExpires ? TRAILING_TICKS : 4); tick++)
      evaluateInstant({ time: now + tick * TICK });
    if (allStateExpires) assert.deepEqual([harness.getStateRowCount(), harness.getNextTimerTime()], [0, Infinity]);
  } catch (error) {
    // The case ends where the reference throws. The operators need not throw: they may evaluate a guard first.
    if (!(error instanceof EvaluationError || error instanceof JoinTooLargeError)) throw error;
  }
  return comparedCount;
}

test("the operators match the reference interpreter on random queries, across restores", {
  timeout: 60_000 + CASES * 100,
}, () => {
  let comparedCount = 0;
  for (let seed = SEED; seed < SEED + CASES; seed++) {
    const generator = new CaseGenerator(seed);
    const text = generator.generateFile();
    try {
      comparedCount += runCase(generator, text);
    } catch (cause) {
      throw new Error(`SEED=${seed} CASES=1\n${text}`, { cause });
    }
  }
  expect(comparedCount).toBeGreaterThan(CASES);
});

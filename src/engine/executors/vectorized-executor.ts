import type { BatchRange } from "../../columnar/record-batch.ts";
import type { Micros } from "../../types/value.ts";
import type { QueryNode } from "../scheduler/query-node.ts";
import type { ReorderBuffer } from "../scheduler/reorder-buffer.ts";

/** Approximately bounds the output of one pass, assuming that each output column is as large as an input tuple. */
const MAX_OUTPUT_BYTES = 2 ** 22;

/** Evaluates many instants of a time domain in one pass over the columns, with the results of single instants. */
export class VectorizedExecutor {
  readonly #maxInputBytes: number;
  #hasFailed = false;

  /** Every executor in `nodes` must have `stepBatch`. Each then has one input, so the domain has one `buffer`. */
  constructor(
    private readonly buffer: ReorderBuffer,
    private readonly nodes: readonly QueryNode[],
  ) {
    this.#maxInputBytes = MAX_OUTPUT_BYTES / nodes.reduce((sum, { plan }) => sum + plan.fields.length, 0);
  }

  /** Evaluates the buffer's next instants up to `until`. Returns their tuples, or undefined if it consumed none. */
  evaluateInstants(until: Micros): BatchRange | undefined {
    const tuples = this.#hasFailed ? undefined : this.buffer.peekRange(until, this.#maxInputBytes);
    if (!tuples) return undefined;
    const outputs = new Map<string, BatchRange>();
    try {
      for (const { plan, executor } of this.nodes) {
        outputs.set(plan.name, executor.stepBatch?.(outputs.get(plan.inputs[0]) ?? tuples) as BatchRange);
      }
    } catch {
      // Evaluation by single instants will throw the same error, and attribute it to the right instant.
      this.#hasFailed = true;
      return undefined;
    }
    for (const { plan, collector } of this.nodes) collector?.addRange(outputs.get(plan.name) as BatchRange);
    this.buffer.consumeRange(tuples);
    return tuples;
  }
}

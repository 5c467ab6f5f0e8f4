import { RowBuffer } from "../../columnar/row-buffer.ts";
import type { Field, Micros } from "../../types/value.ts";
import type { QueryInput } from "../executors/query-executor.ts";

/** A stream as its queries see it. A reorder buffer fills it at each instant. */
export class StreamInput implements QueryInput {
  readonly output: RowBuffer;
  outputTime: Micros = -Infinity;
  readonly requiredColumns = new Set<number>();

  constructor(
    /** Case-folded. */
    readonly name: string,
    readonly fields: readonly Field[],
    readonly isEventTime: boolean,
  ) {
    this.output = new RowBuffer(fields.length);
  }
}

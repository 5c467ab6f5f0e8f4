import { RowBuffer } from "../../columnar/row-buffer.ts";
import type { Operator } from "./operator.ts";

export class UnionAllOperator implements Operator {
  readonly output: RowBuffer;

  constructor(private readonly inputs: readonly RowBuffer[]) {
    this.output = new RowBuffer(inputs[0].width);
  }

  step(): void {
    for (const input of this.inputs) this.output.appendRows(input);
  }

  traceRows(rows: readonly number[]): number[][] {
    const leftCount = this.inputs[0].rowCount;
    return [
      rows.filter((row) => row < leftCount),
      rows.filter((row) => row >= leftCount).map((row) => row - leftCount),
    ];
  }
}

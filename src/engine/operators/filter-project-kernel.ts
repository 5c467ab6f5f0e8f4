import type { ColumnVector } from "../../columnar/column-vector.ts";
import { type BatchRange, getFullRange, RecordBatch } from "../../columnar/record-batch.ts";
import { CodeBuilder } from "../../common/code-builder.ts";
import { collectColumns } from "../../expressions/column-references.ts";
import { compileExpression } from "../../expressions/compiler.ts";
import type { Expression } from "../../expressions/expression.ts";
import type { Field } from "../../types/value.ts";
import { type CellCompiler, compileConditions } from "./codegen.ts";

/** Filters and projects the tuples of many instants directly on their columns, since each tuple is independent. */
export type FilterProjectKernel = (input: BatchRange) => BatchRange;

/** Writes the numbers of the passing rows to `selection`, and returns their count. */
type Filter = (columns: readonly ColumnVector[], startRow: number, endRow: number, selection: Int32Array) => number;
type ColumnWriter = (output: ColumnVector, columns: readonly ColumnVector[], selection: Int32Array) => void;

export function compileFilterProjectKernel(
  conditions: readonly Expression[],
  items: readonly Expression[],
  outputFields: readonly Field[],
): FilterProjectKernel {
  const filter = compileFilter(conditions);
  const writers = items.map(compileColumnWriter);
  return ({ batch, startRow, endRow }) => {
    const buffer = new Int32Array(endRow - startRow);
    const selection = buffer.subarray(0, filter(batch.columns, startRow, endRow, buffer));
    const output = new RecordBatch(outputFields, selection.length);
    output.gatherTimes(batch, selection);
    for (const [i, writeColumn] of writers.entries()) writeColumn(output.columns[i], batch.columns, selection);
    return getFullRange(output);
  };
}

const compileVectorCell: CellCompiler = (column) => `column${column}.get(row)`;

function compileColumnVariables(expressions: readonly Expression[]): string {
  return Array.from(collectColumns(expressions), (i) => `const column${i} = columns[${i}];`).join("");
}

function compileFilter(conditions: readonly Expression[]): Filter {
  const code = new CodeBuilder();
  return code.build(`return (columns, startRow, endRow, selection) => {
    ${compileColumnVariables(conditions)}
    let count = 0;
    for (let row = startRow; row < endRow; row++) {
      if (${compileConditions(conditions, compileVectorCell, code)}) selection[count++] = row;
    }
    return count;
  }`);
}

function compileColumnWriter(item: Expression): ColumnWriter {
  if (item.kind === "column") return (output, columns, selection) => output.gather(columns[item.index], selection);
  const code = new CodeBuilder();
  return code.build(`return (output, columns, selection) => {
    ${compileColumnVariables([item])}
    for (let i = 0; i < selection.length; i++) {
      const row = selection[i];
      output.set(i, ${compileExpression(item, compileVectorCell, code)});
    }
  }`);
}

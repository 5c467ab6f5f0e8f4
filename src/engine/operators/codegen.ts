// Generates the JavaScript source with which operators evaluate expressions on rows.
import type { Cells } from "../../collections/cells.ts";
import { CodeBuilder } from "../../common/code-builder.ts";
import { compileExpression } from "../../expressions/compiler.ts";
import type { Expression } from "../../expressions/expression.ts";

/** Returns the source that reads `column` of the current row. */
export type CellCompiler = (column: number) => string;

export const compileCell: CellCompiler = (column) => `cells[offset + ${column}]`;

/** Returns an expression that is true if all `conditions` are. It evaluates them in order, and short-circuits. */
export function compileConditions(conditions: readonly Expression[], cell: CellCompiler, code: CodeBuilder): string {
  return conditions.map((condition) => `(${compileExpression(condition, cell, code)}) === true`).join(" && ") || "true";
}

export type RowPredicate = (cells: Cells, offset: number) => boolean;

export function compilePredicate(conditions: readonly Expression[]): RowPredicate {
  const code = new CodeBuilder();
  return code.build(`return (cells, offset) => ${compileConditions(conditions, compileCell, code)}`);
}

/** Returns statements that append a row of `items` to the variable `output`, with the variable `weight`. */
export function compileEmit(items: readonly Expression[], cell: CellCompiler, code: CodeBuilder): string {
  const stores = items.map((item, i) => `outputCells[outputOffset + ${i}] = ${compileExpression(item, cell, code)};`);
  return `const outputOffset = output.addRow(weight), outputCells = output.cells; ${stores.join("\n")}`;
}

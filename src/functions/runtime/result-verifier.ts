import type { RowBuffer } from "../../columnar/row-buffer.ts";
import { CodeBuilder } from "../../common/code-builder.ts";
import { type BlockCode, EvaluationError } from "../../common/errors.ts";
import { normalizeDecimalText } from "../../types/number-text.ts";
import { createUserValueVerifier, getTypeKind, inferUserValueType } from "../../types/sql-types.ts";
import type { Field, SqlType, Value } from "../../types/value.ts";
import { ValueError } from "../../types/value-error.ts";
import { inspectValue } from "./error-formatting.ts";

const MISMATCH = "FUNCTION_RESULT_MISMATCH";
const SHAPE_REMEDY = "Return an array of tuples, each an array of values in column order: [[a, b], …].";

/** An output cell whose value has `type` instead of its column's type. */
export interface RetypedCell {
  readonly row: number;
  readonly column: number;
  readonly type: SqlType;
}

/** Verifies a function's result against its declared columns, and converts it to rows. */
export class ResultVerifier {
  /** The cells of the last result that were accepted only because `isStrict` is false, in row order. */
  readonly retypedCells: RetypedCell[] = [];
  readonly #appendTuples: (tuples: unknown[], output: RowBuffer) => void;

  constructor(
    private readonly functionName: string,
    /** The columns of the query, whose names may be aliases of those that the function declares. */
    private readonly fields: readonly Field[],
    /** The value of engine.externalStreamFuncVerifyMode. */
    private readonly isStrict: boolean,
  ) {
    const code = new CodeBuilder();
    const handleInvalidValue = code.addConstant(this.#handleInvalidValue.bind(this));
    const assignments = fields.map(
      ({ type }, column) => `
        value = tuple[${column}];
        try { cells[offset + ${column}] = ${code.addConstant(createUserValueVerifier(type))}(value); }
        catch (error) { cells[offset + ${column}] = ${handleInvalidValue}(value, error, row, ${column}); }`,
    );
    this.#appendTuples = code.build(`return (tuples, output) => {
      for (let row = 0, rowCount = tuples.length, value; row < rowCount; row++) {
        const tuple = tuples[row];
        if (!Array.isArray(tuple) || tuple.length !== ${assignments.length}) {
          ${code.addConstant(this.#handleInvalidShape.bind(this))}(tuple, row);
        }
        const offset = output.addRow(1), cells = output.cells;
        ${assignments.join("")}
      }
    };`);
  }

  /** Throws an EvaluationError, or whatever a getter or a proxy in `result` throws. */
  appendResult(result: unknown, output: RowBuffer): void {
    if (this.retypedCells.length > 0) this.retypedCells.length = 0;
    if (result === null || result === undefined) this.#reject("KFSP42400-E", `${result}. Return [] for no output.`);
    if (!Array.isArray(result)) this.#reject(MISMATCH, `${inspectValue(result)}. ${SHAPE_REMEDY}`);
    this.#appendTuples(result, output);
  }

  /** Throws, unless `tuple` only has extra values and `isStrict` is false. */
  #handleInvalidShape(tuple: unknown, row: number): void {
    const { fields } = this;
    const location = `as tuple ${row + 1}`;
    if (tuple === null || tuple === undefined) this.#reject("KFSP42403-E", `${tuple} ${location}. Omit the tuple.`);
    if (!Array.isArray(tuple)) this.#reject(MISMATCH, `${inspectValue(tuple)} ${location}. ${SHAPE_REMEDY}`);
    if (!this.isStrict && tuple.length > fields.length) return;
    const remedy = `Return one value for each declared column: ${fields.length}, not ${tuple.length}.`;
    const code = this.isStrict ? MISMATCH : "KFSP42403-E";
    this.#reject(code, `${inspectValue(tuple)} ${location}. ${remedy}`, fields[tuple.length]?.name);
  }

  /** `value` failed verification with `error`. Throws, or returns the cell to output if `isStrict` is false. */
  #handleInvalidValue(value: unknown, error: unknown, row: number, column: number): Value {
    if (!(error instanceof ValueError)) throw error;
    const { name, type: declaredType } = this.fields[column];
    const location = `for column ${name} in tuple ${row + 1}`;
    if (value === null || value === undefined) {
      this.#reject("KFSP42403-E", `${value} ${location}. Results cannot be NULL: return a value, or no tuple.`, name);
    }
    const type = error.isTooLong ? declaredType : inferUserValueType(value);
    const cell = this.isStrict || !type ? undefined : convertIgnoringLength(value, type);
    if (type && cell !== undefined) {
      if (!error.isTooLong) this.retypedCells.push({ row, column, type });
      return cell;
    }
    const code = error.isTooLong ? "FUNCTION_RESULT_TOO_LONG" : MISMATCH;
    this.#reject(code, `an invalid value ${location}. ${error.message} Change the value, or the column's type.`, name);
  }

  #reject(code: BlockCode, description: string, column?: string): never {
    throw new EvaluationError(code, `${this.functionName} returned ${description}`, { column });
  }
}

/** Returns undefined if `type` cannot represent `value` at any length, as for a Date after the year 9999. */
function convertIgnoringLength(value: unknown, type: SqlType): Value | undefined {
  try {
    if (getTypeKind(type) === "decimal") return normalizeDecimalText(String(value));
    return createUserValueVerifier(getTypeKind(type) === "text" ? { name: type.name } : type)(value);
  } catch {
    return undefined;
  }
}

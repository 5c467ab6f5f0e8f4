import type { RowBuffer } from "../../columnar/row-buffer.ts";
import { CodeBuilder } from "../../common/code-builder.ts";
import { getTypeKind, getUserValueConverter } from "../../types/sql-types.ts";
import type { Timestamp } from "../../types/temporal/timestamp.ts";
import type { Field, Micros } from "../../types/value.ts";
import type { Tuple } from "../stream-function.ts";

export type ArgumentBuilder = (inputs: readonly RowBuffer[], time: Micros, ts: Timestamp) => Tuple[][];

/** Compiles the conversion of rows to a call's `inputs`. Every array is new, so user code may retain or modify it. */
export function compileArgumentBuilder(inputFields: readonly (readonly Field[])[]): ArgumentBuilder {
  const code = new CodeBuilder();
  const converters = inputFields.map((fields, i) => {
    const values = fields.map(({ type }, column) => {
      const conversion = `${code.addConstant(getUserValueConverter(type))}(value)`;
      // A Timestamp is immutable, so values that equal the instant's time can share `ts`.
      const reuse = getTypeKind(type) === "timestamp" ? "value === time ? ts : " : "";
      return `(value = cells[offset + ${column}]) === null ? null : ${reuse}${conversion}`;
    });
    return `function convertInput${i}({ cells, rowCount }, time, ts) {
      const tuples = new Array(rowCount);
      for (let row = 0, offset = 0, value; row < rowCount; row++, offset += ${fields.length}) tuples[row] = [${values}];
      return tuples;
    }`;
  });
  const calls = inputFields.map((_, i) => `convertInput${i}(inputs[${i}], time, ts)`);
  return code.build(`${converters.join("\n")} return (inputs, time, ts) => [${calls}];`);
}

import { formatType } from "../../types/type-definition.ts";
import type { SqlType } from "../../types/value.ts";
import { ValueError } from "../../types/value-error.ts";
import type { Expression } from "../expression.ts";
import { ARITHMETIC_OPERATORS } from "./arithmetic.ts";
import { CASTS } from "./cast.ts";
import { COMPARISONS } from "./comparison.ts";
import { CONDITIONALS } from "./conditional.ts";
import { MATH_FUNCTIONS } from "./math.ts";
import { CHAIN } from "./operator-chain.ts";
import type { ScalarFunction } from "./scalar-function.ts";
import { STRING_FUNCTIONS } from "./string.ts";
import { TEMPORAL_FUNCTIONS } from "./temporal.ts";

const OPERATORS = { ...ARITHMETIC_OPERATORS, ...COMPARISONS, ...CONDITIONALS, ...CASTS };

/** Every operator, cast and built-in function, by the `name` of its CallExpression. */
export const SCALAR_FUNCTIONS: ReadonlyMap<string, ScalarFunction> = new Map(
  Object.entries({ ...OPERATORS, ...MATH_FUNCTIONS, ...STRING_FUNCTIONS, ...TEMPORAL_FUNCTIONS, CHAIN }),
);

export function getScalarFunction(name: string): ScalarFunction {
  return SCALAR_FUNCTIONS.get(name) as ScalarFunction;
}

/** Creates a type-checked call, or throws a ValueError. `castType` is the target type of a cast. */
export function createCall(name: string, inputs: readonly Expression[], castType?: SqlType): Expression {
  const { checkTypes, usage } = getScalarFunction(name);
  const typedCall = checkTypes(inputs, castType);
  if (typedCall === undefined) {
    const typeNames = inputs.map((arg) => formatType(arg.type));
    const remedy = name === "+" || name === "-" ? getAdditionRemedy(typeNames[0]) : "";
    throw new ValueError(`Expected ${usage}, but got ${typeNames.join(", ") || "no arguments"}.${remedy}`);
  }
  const { type, args, nullable = args.some((arg) => arg.nullable) } = typedCall;
  return { kind: "call", name, args, type, nullable };
}

function getAdditionRemedy(typeName: string): string {
  if (typeName.includes("CHAR")) return " To concatenate text, use a || b.";
  return /TIME|DATE/.test(typeName) ? " For times, use TIMEDIFF(from, to) or ts + INTERVAL 5 MINUTE." : "";
}

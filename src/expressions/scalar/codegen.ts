// Helpers that generate the JavaScript of scalar functions.
import type { CodeBuilder } from "../../common/code-builder.ts";
import type { Value } from "../../types/value.ts";
import type { Expression } from "../expression.ts";

/** An argument with the JavaScript expression that evaluates it. */
export type Operand = Expression & { readonly code: string };

/** A function that generated code calls. */
export type RuntimeFunction = (...args: never[]) => Value;

export function generateCall(callee: RuntimeFunction, args: readonly Operand[], builder: CodeBuilder): string {
  return `${builder.addConstant(callee)}(${args.map((arg) => arg.code).join(", ")})`;
}

/** Returns an assignable property, since the generated code is a single expression and cannot declare variables. */
export function createTemporary(builder: CodeBuilder): string {
  return `${builder.addConstant({ value: null })}.value`;
}

/** Returns an operand that evaluates `operand` and caches its value, and one that reads the cached value. */
export function cacheOperand(operand: Operand, builder: CodeBuilder): [firstUse: Operand, cached: Operand] {
  if (operand.kind !== "call") return [operand, operand];
  const { type, nullable } = operand;
  const temporary = createTemporary(builder);
  const cached: Operand = { kind: "column", index: -1, type, nullable, code: temporary };
  return [{ ...operand, code: `(${temporary} = ${operand.code})` }, cached];
}

/** Generates parenthesized code that is NULL if any of `args` is NULL, and otherwise the code from `generateBody`. */
export function generateNullGuard(
  args: readonly Operand[],
  builder: CodeBuilder,
  generateBody: (args: readonly Operand[]) => string,
): string {
  const nullChecks: string[] = [];
  const nonNullArgs = args.map((arg) => {
    if (!arg.nullable) return arg;
    const [firstUse, cached] = cacheOperand(arg, builder);
    nullChecks.push(`${firstUse.code} === null`);
    return cached;
  });
  const body = `(${generateBody(nonNullArgs)})`;
  return nullChecks.length === 0 ? body : `(${nullChecks.join(" || ")} ? null : ${body})`;
}

/** Generates SQL's three-valued AND or OR of `conditions`, with short-circuit evaluation. */
export function generateLogical(operator: "AND" | "OR", conditions: readonly Operand[], builder: CodeBuilder): string {
  const isOr = operator === "OR";
  const isNullable = conditions.some(({ nullable }) => nullable);
  if (!isNullable) return conditions.map(({ code }) => code).join(isOr ? " || " : " && ");
  const [value, result] = [createTemporary(builder), createTemporary(builder)];
  const shortCircuits = conditions.map(({ code, nullable }) =>
    nullable ? `((${value} = ${code}) === null ? (${result} = null) : ${value} === ${isOr})` : `${code} === ${isOr}`,
  );
  return `(${result} = ${!isOr}, ${shortCircuits.join(" || ")} ? ${isOr} : ${result})`;
}

import type { CodeBuilder } from "../../common/code-builder.ts";
import { getTypeKind } from "../../types/sql-types.ts";
import type { TimeZone } from "../../types/temporal/time-zone.ts";
import type { SqlType } from "../../types/value.ts";
import { coerce, DOUBLE, isCoercible, NUMERIC_TYPES } from "../coercion.ts";
import type { CallExpression, Expression } from "../expression.ts";
import { generateCall, type Operand, type RuntimeFunction } from "./codegen.ts";

/** The definition of an operator, a cast or a built-in function. */
export interface ScalarFunction {
  /** The syntax, for error messages and docs/cql.md. A function is callable by name if this starts with `NAME(`. */
  readonly usage: string;
  /** The description in docs/cql.md. */
  readonly summary: string;
  /** Returns undefined if `args` do not match `usage`, or throws a ValueError with a more specific message. */
  checkTypes(args: readonly Expression[], castType?: SqlType): TypedCall | undefined;
  /** Returns a JavaScript expression that evaluates the `code` of each argument at most once, and in order. */
  generateCode(args: readonly Operand[], builder: CodeBuilder, resultType: SqlType, zone?: TimeZone): string;
  /** Whether the result of `call` can differ between `zone` and UTC. Only then does `generateCode` receive `zone`. */
  usesTimeZone?(call: CallExpression, zone: TimeZone): boolean;
  /** By default, the result is NULL if any argument is NULL, and the generated code never receives NULL. */
  readonly handlesNull?: boolean;
  canThrow?(call: CallExpression): boolean;
  /** Whether a single evaluation can take minutes. */
  readonly hasUnboundedCost?: boolean;
  /** Formats `call` for an explained plan. The default is function call syntax. */
  formatCall?(args: readonly string[], call: CallExpression): string;
  /** In an explained plan, an operator is parenthesized where it is the operand of another. */
  readonly isOperator?: boolean;
}

export type ScalarFunctionTable = Readonly<Record<string, ScalarFunction>>;
export type TypeChecker = ScalarFunction["checkTypes"];

/** A result type and the coerced arguments. By default, the result is nullable if any argument is. */
export type TypedCall = Readonly<{ type: SqlType; args: readonly Expression[]; nullable?: boolean }>;

/** Defines a scalar function that `evaluate` implements. */
export function defineFunction(
  usage: string,
  summary: string,
  checkTypes: TypeChecker,
  evaluate: RuntimeFunction,
): ScalarFunction {
  return { usage, summary, checkTypes, generateCode: (args, builder) => generateCall(evaluate, args, builder) };
}

type OperatorSyntax = Pick<ScalarFunction, "usage" | "formatCall" | "isOperator">;

export function defineOperatorSyntax(usage: string, formatCall: ScalarFunction["formatCall"]): OperatorSyntax {
  return { usage, formatCall, isOperator: true };
}

/** `left` and `right` are the names of the operands in `usage`. */
export function defineInfixSyntax(symbol: string, left: string, right = left): OperatorSyntax {
  return defineOperatorSyntax(`${left} ${symbol} ${right}`, (args) => args.join(` ${symbol} `));
}

/** Accepts any type of the same kind, or any number for DOUBLE. A NULL or string literal adopts the first match. */
type ParameterType = SqlType | readonly SqlType[];

/** Creates the `checkTypes` of a function with fixed `parameters`, of which the last `optionalCount` may be omitted. */
export function createSignature(parameters: ParameterType[], resultType: SqlType, optionalCount = 0): TypeChecker {
  return (inputs) => {
    if (inputs.length > parameters.length || inputs.length < parameters.length - optionalCount) return undefined;
    const args = inputs.map((arg, i) => coerceArgument(arg, parameters[i]));
    return args.every((arg) => arg !== undefined) ? { type: resultType, args } : undefined;
  };
}

/** Returns undefined if `parameter` does not accept `arg`. */
export function coerceArgument(arg: Expression, parameter: ParameterType): Expression | undefined {
  if (parameter === DOUBLE) {
    const number = coerceArgument(arg, NUMERIC_TYPES);
    return number && coerce(number, DOUBLE);
  }
  const types = [parameter].flat();
  const sameKindType = types.find((type) => getTypeKind(type) === getTypeKind(arg.type));
  const targetType = sameKindType ?? types.find((type) => isCoercible(arg, getTypeKind(type)));
  return targetType && coerce(arg, targetType);
}

import { getTypeKind } from "../../types/sql-types.ts";
import type { SqlType } from "../../types/value.ts";
import { BIGINT, coerce, DECIMAL, DOUBLE, getCommonType, NUMERIC_TYPES } from "../coercion.ts";
import { isSmallInteger } from "../conversions.ts";
import type { CallExpression, Expression } from "../expression.ts";
import * as decimals from "../numeric/decimal-arithmetic.ts";
import * as integers from "../numeric/integer-arithmetic.ts";
import { generateCall, type RuntimeFunction } from "./codegen.ts";
import type { ScalarFunction, ScalarFunctionTable, TypedCall } from "./scalar-function.ts";
import { coerceArgument, defineInfixSyntax, defineOperatorSyntax } from "./scalar-function.ts";

export type NumericOverloads<T = RuntimeFunction> = readonly [integer: T, float: T, decimal: T];

export function selectOverload<T>(overloads: NumericOverloads<T>, type: SqlType): T {
  return overloads[NUMERIC_TYPES.map(getTypeKind).indexOf(getTypeKind(type))];
}

/** Coerces `arity` numbers to BIGINT, DOUBLE or DECIMAL, which is also the result type. */
export function checkNumericArgs(inputs: readonly Expression[], arity: number): TypedCall | undefined {
  const args = inputs.map((arg) => coerceArgument(arg, NUMERIC_TYPES));
  if (args.length !== arity || !args.every((arg) => arg !== undefined)) return undefined;
  const type = selectOverload([BIGINT, DOUBLE, DECIMAL], getCommonType(args));
  return { type, args: args.map((arg) => coerce(arg, type)) };
}

/** An operation on integers of at most 32 bits cannot overflow BIGINT. */
export function canOverflow({ type, args }: CallExpression): boolean {
  return getTypeKind(type) === "integer" && !args.every((arg) => isSmallInteger(arg.type));
}

function defineOperator(symbol: string, summary: string, [integer, decimal]: RuntimeFunction[]): ScalarFunction {
  return {
    ...defineInfixSyntax(symbol, "number"),
    summary,
    checkTypes: (args) => checkNumericArgs(args, 2),
    canThrow: canOverflow,
    generateCode(args, builder, type) {
      if (getTypeKind(type) === "decimal") return generateCall(decimal, args, builder);
      const isSafeInteger = symbol !== "*" && args.every((arg) => isSmallInteger(arg.type));
      if (getTypeKind(type) === "integer" && !isSafeInteger) return generateCall(integer, args, builder);
      // Adding zero turns −0 into 0.
      return `${args[0].code} ${symbol} ${args[1].code}${symbol === "*" ? " + 0" : ""}`;
    },
  };
}

function defineDivision(symbol: string, summary: string, overloads: NumericOverloads): ScalarFunction {
  return {
    ...defineInfixSyntax(symbol, "number"),
    summary: `${summary} NULL for a division by zero.`,
    checkTypes(args) {
      const call = checkNumericArgs(args, 2);
      const isDivisorNonZero = call?.args[1].kind === "literal" && Number(call.args[1].value) !== 0;
      return call && { ...call, nullable: args[0].nullable || !isDivisorNonZero };
    },
    // Only the minimum BIGINT divided by −1 overflows.
    canThrow: ({ args: [dividend, divisor] }) =>
      symbol === "/" && dividend.type.name === "BIGINT" && (divisor.kind !== "literal" || divisor.value === -1),
    generateCode: (args, builder, type) => generateCall(selectOverload(overloads, type), args, builder),
  };
}

const divideFloats = (a: number, b: number): number | null => (b === 0 ? null : a / b + 0);
const getFloatRemainder = (a: number, b: number): number | null => (b === 0 ? null : (a % b) + 0);
const QUOTIENT_OVERLOADS: NumericOverloads = [integers.divide, divideFloats, decimals.divide];
const REMAINDER_OVERLOADS: NumericOverloads = [integers.getRemainder, getFloatRemainder, decimals.getRemainder];
const REMAINDER = defineDivision("%", "The remainder, with the sign of the dividend.", REMAINDER_OVERLOADS);

export const ARITHMETIC_OPERATORS: ScalarFunctionTable = {
  "+": defineOperator("+", "The sum.", [integers.add, decimals.add]),
  "-": defineOperator("-", "The difference.", [integers.subtract, decimals.subtract]),
  "*": defineOperator("*", "The product.", [integers.multiply, decimals.multiply]),
  "/": defineDivision("/", "The quotient, truncated toward zero for two integers.", QUOTIENT_OVERLOADS),
  "%": REMAINDER,
  MOD: { ...REMAINDER, usage: "MOD(number, number)" },
  NEGATE: {
    ...defineOperatorSyntax("-number", ([arg]) => `-${arg}`),
    summary: "The negated number.",
    checkTypes: (args) => checkNumericArgs(args, 1),
    canThrow: canOverflow,
    generateCode(args, builder, type) {
      if (getTypeKind(type) === "float" || isSmallInteger(args[0].type)) return `0 - ${args[0].code}`;
      return generateCall(getTypeKind(type) === "decimal" ? decimals.negate : integers.negate, args, builder);
    },
  },
  PLUS: {
    ...defineOperatorSyntax("+number", ([arg]) => `+${arg}`),
    summary: "The number itself.",
    checkTypes: (args) => checkNumericArgs(args, 1),
    generateCode: ([arg]) => arg.code,
  },
};

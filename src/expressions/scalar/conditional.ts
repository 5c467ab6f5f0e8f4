// Logical operators, CASE, and the functions that select one of their arguments.
import type { CodeBuilder } from "../../common/code-builder.ts";
import { getComparator, getTypeKind } from "../../types/sql-types.ts";
import type { Value } from "../../types/value.ts";
import { BOOLEAN, coerce, coerceForComparison, coerceToCondition, getCommonType, isNumeric } from "../coercion.ts";
import { createComparisonConverter } from "../conversions.ts";
import type { Expression } from "../expression.ts";
import type { Operand } from "./codegen.ts";
import { cacheOperand, createTemporary, generateCall, generateLogical, generateNullGuard } from "./codegen.ts";
import { generateComparisons } from "./comparison.ts";
import type { ScalarFunction, ScalarFunctionTable, TypedCall } from "./scalar-function.ts";
import { defineInfixSyntax, defineOperatorSyntax } from "./scalar-function.ts";

function defineLogicalOperator(operator: "AND" | "OR", summary: string): ScalarFunction {
  return {
    ...defineInfixSyntax(operator, "condition"),
    summary,
    handlesNull: true,
    checkTypes: (args) => ({ type: BOOLEAN, args: args.map(coerceToCondition) }),
    generateCode: (args, builder) => generateLogical(operator, args, builder),
  };
}

function coerceToCommonType(args: readonly Expression[]): TypedCall | undefined {
  const type = getCommonType(args);
  return args.length === 0 ? undefined : { type, args: args.map((arg) => coerce(arg, type)) };
}

// The arguments of CASE are in the order WHEN, THEN, WHEN, THEN, …, ELSE.
const isWhen = (index: number, args: readonly unknown[]): boolean => index % 2 === 0 && index < args.length - 1;
const getWhens = <T>(args: readonly T[]): T[] => args.filter((_, i) => isWhen(i, args));
const getResults = <T>(args: readonly T[]): T[] => args.filter((_, i) => !isWhen(i, args));

function checkCase(inputs: readonly Expression[], coercedWhens: readonly Expression[]): TypedCall {
  const type = getCommonType(getResults(inputs));
  const args = inputs.map((arg, i) => (isWhen(i, inputs) ? coercedWhens[i / 2] : coerce(arg, type)));
  return { type, args, nullable: getResults(args).some((result) => result.nullable) };
}

function generateCase(conditions: readonly Operand[], results: readonly Operand[], builder: CodeBuilder): string {
  if (conditions.length === 1) return `${conditions[0].code} ? ${results[0].code} : ${results[1].code}`;
  // A sequence of `?:` would nest, and a long one would overflow the stack of JavaScript's parser.
  const result = createTemporary(builder);
  const branches = results.map(({ code }, i) => `${conditions[i]?.code ?? true} && (${result} = ${code}, true)`);
  return `${branches.join(" || ")}, ${result}`;
}

function formatBranches(args: readonly string[]): string {
  return `${args.map((arg, i) => `${isWhen(i, args) ? "WHEN" : i % 2 === 1 ? "THEN" : "ELSE"} ${arg}`).join(" ")} END`;
}

function defineExtremum(name: string, sign: 1 | -1, summary: string): ScalarFunction {
  return {
    usage: `${name}(a, …)`,
    summary,
    checkTypes: coerceToCommonType,
    generateCode(args, builder, type) {
      const compare = getComparator(type);
      const selectExtremum = (a: Value, b: Value): Value => (compare(b, a) * sign > 0 ? b : a);
      return `[${args.map((arg) => arg.code).join(", ")}].reduce(${builder.addConstant(selectExtremum)})`;
    },
  };
}

export const CONDITIONALS: ScalarFunctionTable = {
  AND: defineLogicalOperator("AND", "Both are true. The second is not evaluated if the first is false."),
  OR: defineLogicalOperator("OR", "At least one is true. The second is not evaluated if the first is true."),
  NOT: {
    ...defineOperatorSyntax("NOT condition", ([arg]) => `NOT ${arg}`),
    summary: "The negation. NOT NULL is NULL.",
    checkTypes: (args) => ({ type: BOOLEAN, args: args.map(coerceToCondition) }),
    generateCode: ([arg]) => `!${arg.code}`,
  },
  CASE: {
    usage: "CASE WHEN condition THEN a … [ELSE b] END",
    summary: "The result for the first true condition. No other result is evaluated.",
    formatCall: (args) => `CASE ${formatBranches(args)}`,
    handlesNull: true,
    checkTypes: (args) => checkCase(args, getWhens(args).map(coerceToCondition)),
    generateCode: (args, builder) => generateCase(getWhens(args), getResults(args), builder),
  },
  "CASE OF": {
    usage: "CASE x WHEN value THEN a … [ELSE b] END",
    summary: "The result for the first value that equals x.",
    formatCall: ([operand, ...branches]) => `CASE ${operand} ${formatBranches(branches)}`,
    handlesNull: true,
    checkTypes([operand, ...branches]) {
      const [coercedOperand, ...whens] = coerceForComparison([operand, ...getWhens(branches)]);
      const call = checkCase(branches, whens);
      return { ...call, args: [coercedOperand, ...call.args] };
    },
    generateCode([operand, ...branches], builder) {
      const { prelude, conditions } = generateComparisons(operand, getWhens(branches), builder);
      return prelude + generateCase(conditions, getResults(branches), builder);
    },
  },
  COALESCE: {
    usage: "COALESCE(a, …)",
    summary: "The first argument that is not NULL. Later ones are not evaluated.",
    handlesNull: true,
    checkTypes(args) {
      const call = coerceToCommonType(args);
      return call && { ...call, nullable: args.every((arg) => arg.nullable) };
    },
    generateCode: (args) => args.map((arg) => arg.code).join(" ?? "),
  },
  NULLIF: {
    usage: "NULLIF(a, b)",
    summary: "NULL if `a = b`, and otherwise `a`, with the type of `a`.",
    handlesNull: true,
    checkTypes(args) {
      if (args.length !== 2) return undefined;
      const [a, b] = coerceForComparison(args);
      // A number retains its type. `generateCode` converts it to the kind of `b` only for the comparison.
      const result = isNumeric(args[0].type) && isNumeric(a.type) ? args[0] : a;
      return { type: result.type, args: [result, b], nullable: true };
    },
    generateCode([a, b], builder) {
      const [firstUse, cached] = cacheOperand(a, builder);
      const convert = (): string => generateCall(createComparisonConverter(a.type, b.type), [cached], builder);
      const isSameKind = getTypeKind(a.type) === getTypeKind(b.type);
      const code = isSameKind ? cached.code : generateNullGuard([cached], builder, convert);
      const [isEqual] = generateComparisons({ ...cached, type: b.type, code }, [b], builder).conditions;
      return `${firstUse.code}, ${isEqual.code} ? null : ${cached.code}`;
    },
  },
  LEAST: defineExtremum("LEAST", -1, "The minimum, or NULL if any argument is NULL."),
  GREATEST: defineExtremum("GREATEST", 1, "The maximum, or NULL if any argument is NULL."),
};

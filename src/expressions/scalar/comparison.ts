import type { CodeBuilder } from "../../common/code-builder.ts";
import { getComparator, getTypeKind } from "../../types/sql-types.ts";
import { BOOLEAN, coerceForComparison } from "../coercion.ts";
import { cacheOperand, generateCall, generateLogical, generateNullGuard, type Operand } from "./codegen.ts";
import type { ScalarFunction, ScalarFunctionTable, TypeChecker } from "./scalar-function.ts";
import { defineInfixSyntax, defineOperatorSyntax } from "./scalar-function.ts";

type JsOperator = "===" | "!==" | "<" | "<=" | ">" | ">=";

/** `a` and `b` have the same kind, and are not NULL. */
function generateComparison(a: Operand, operator: JsOperator, b: Operand, builder: CodeBuilder): string {
  const kind = getTypeKind(a.type);
  const nativeCode = `${a.code} ${operator} ${b.code}`;
  if (kind !== "float") {
    if (operator === "===" || operator === "!==" || !["text", "decimal", "timestamp"].includes(kind)) return nativeCode;
  } else if (b.kind === "literal" && !Number.isNaN(b.value)) {
    // In CQL, NaN is the greatest number. In JavaScript, it is neither less nor greater than any number.
    return operator[0] === ">" ? `!(${a.code} ${operator === ">" ? "<=" : "<"} ${b.code})` : nativeCode;
  }
  return `${generateCall(getComparator(a.type), [a, b], builder)} ${operator} 0`;
}

/** Compares `left` with each of `rights`, by the corresponding operator or for equality. `prelude` evaluates `left`. */
export function generateComparisons(
  left: Operand,
  rights: readonly Operand[],
  builder: CodeBuilder,
  operators: readonly JsOperator[] = [],
): { prelude: string; conditions: Operand[] } {
  const [firstUse, cached] = cacheOperand(left, builder);
  const conditions = rights.map((right, i): Operand => {
    const compare = ([a, b]: readonly Operand[]): string => generateComparison(a, operators[i] ?? "===", b, builder);
    const code = generateNullGuard([cached, right], builder, compare);
    return { kind: "call", name: "=", args: [], type: BOOLEAN, nullable: left.nullable || right.nullable, code };
  });
  return { prelude: firstUse === cached ? "" : `${firstUse.code}, `, conditions };
}

const checkTypes: TypeChecker = (args) => ({ type: BOOLEAN, args: coerceForComparison(args) });

function defineComparison(symbol: string, operator: JsOperator, summary: string): ScalarFunction {
  const generateCode: ScalarFunction["generateCode"] = ([a, b], builder) => generateComparison(a, operator, b, builder);
  return { ...defineInfixSyntax(symbol, "a", "b"), summary, checkTypes, generateCode };
}

function defineNullTest(keywords: string, operator: JsOperator, summary: string): ScalarFunction {
  return {
    ...defineOperatorSyntax(`a ${keywords}`, ([arg]) => `${arg} ${keywords}`),
    summary,
    handlesNull: true,
    checkTypes: (args) => ({ type: BOOLEAN, args, nullable: false }),
    generateCode: ([arg]) => `${arg.code} ${operator} null`,
  };
}

/** Up to this many literals in an IN list, comparing with each is faster than a Set lookup. */
const MAX_INLINE_LIST_LENGTH = 4;

export const COMPARISONS: ScalarFunctionTable = {
  "=": defineComparison("=", "===", "Equal. NaN equals NaN."),
  "<>": defineComparison("<>", "!==", "Not equal. Also written `!=`."),
  "<": defineComparison("<", "<", "Less than. Text is ordered by code point, and NaN is the greatest number."),
  "<=": defineComparison("<=", "<=", "Less than or equal."),
  ">": defineComparison(">", ">", "Greater than."),
  ">=": defineComparison(">=", ">=", "Greater than or equal."),
  "IS NULL": defineNullTest("IS NULL", "===", "Whether `a` is NULL."),
  "IS NOT NULL": defineNullTest("IS NOT NULL", "!==", "Whether `a` is not NULL."),
  BETWEEN: {
    ...defineOperatorSyntax("a [NOT] BETWEEN low AND high", ([arg, low, high]) => `${arg} BETWEEN ${low} AND ${high}`),
    summary: "Both bounds are inclusive.",
    handlesNull: true,
    checkTypes,
    generateCode([left, ...bounds], builder) {
      const { prelude, conditions } = generateComparisons(left, bounds, builder, [">=", "<="]);
      return prelude + generateLogical("AND", conditions, builder);
    },
  },
  IN: {
    ...defineOperatorSyntax("a [NOT] IN (b, …)", ([arg, ...list]) => `${arg} IN (${list.join(", ")})`),
    summary: "Whether `a` equals an element of the list.",
    handlesNull: true,
    checkTypes,
    generateCode([left, ...list], builder) {
      if (list.length > MAX_INLINE_LIST_LENGTH && list.every((element) => element.kind === "literal")) {
        const values = new Set(list.map((element) => element.value));
        const fallback = values.has(null) ? " || null" : "";
        return generateNullGuard([left], builder, ([a]) => `${builder.addConstant(values)}.has(${a.code})${fallback}`);
      }
      const { prelude, conditions } = generateComparisons(left, list, builder);
      return prelude + generateLogical("OR", conditions, builder);
    },
  },
};

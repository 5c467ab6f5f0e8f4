// The flat form of a long sequence of operators, such as `a + b - c + …`. Its tree would be too deep for recursion.

import { VARCHAR } from "../coercion.ts";
import { type CallExpression, createLiteral, type Expression, type LiteralExpression } from "../expression.ts";
import { ARITHMETIC_OPERATORS } from "./arithmetic.ts";
import { createTemporary, generateNullGuard, type Operand } from "./codegen.ts";
import type { ScalarFunction, ScalarFunctionTable } from "./scalar-function.ts";
import { STRING_FUNCTIONS } from "./string.ts";
import { TEMPORAL_FUNCTIONS } from "./temporal.ts";

const OPERATORS: ScalarFunctionTable = { ...ARITHMETIC_OPERATORS, ...STRING_FUNCTIONS, ...TEMPORAL_FUNCTIONS };
/** All chains share these, which keeps the plan of a long chain small. */
const OPERATOR_LITERALS = new Map(Object.keys(OPERATORS).map((name) => [name, createLiteral(VARCHAR, name)]));

/**
 * Folds `steps` from the left. `applyStep` returns a binary call, which is appended to the current chain. If it changes
 * the type, which for numbers happens at most twice, it starts a new chain instead.
 */
export function createChain<Step>(
  first: Expression,
  steps: readonly Step[],
  applyStep: (left: Expression, step: Step, index: number) => Expression,
): Expression {
  let result = first;
  let args: Expression[] = [];
  for (const [i, step] of steps.entries()) {
    const { name, type, nullable, args: operands } = applyStep(result, step, i) as CallExpression;
    if (result === first || operands[0] !== result || type !== result.type) args = [operands[0]];
    args.push(OPERATOR_LITERALS.get(name) as Expression, operands[1]);
    result = { kind: "call", name: "CHAIN", args, type, nullable };
  }
  return result;
}

export function isChain(expression: Expression): expression is CallExpression & { readonly name: "CHAIN" } {
  return expression.kind === "call" && expression.name === "CHAIN";
}

/** Returns the equivalent binary calls, innermost first. Each is the left operand of the next: do not recurse. */
export function getChainPrefixes({ args, type, nullable }: Omit<CallExpression, "kind" | "name">): CallExpression[] {
  const prefixes: CallExpression[] = [];
  for (let i = 1; i < args.length; i += 2) {
    const name = (args[i] as LiteralExpression).value as string;
    prefixes.push({ kind: "call", name, args: [prefixes.at(-1) ?? args[0], args[i + 1]], type, nullable });
  }
  return prefixes;
}

/** The arguments are the first operand, then the name and the right operand of each operator. */
export const CHAIN: ScalarFunction = {
  usage: "",
  summary: "Internal: the binder inserts it for a long sequence of operators.",
  isOperator: true,
  handlesNull: true,
  checkTypes: () => undefined,
  formatCall(args, call) {
    const steps = getChainPrefixes(call);
    return args[0] + steps.map((step, i) => OPERATORS[step.name].formatCall?.(["", args[2 * i + 2]], step)).join("");
  },
  canThrow: (call) => getChainPrefixes(call).some((prefix) => OPERATORS[prefix.name].canThrow?.(prefix)),
  generateCode(args, builder, type) {
    const result: Operand = { kind: "column", index: -1, type, nullable: true, code: createTemporary(builder) };
    const steps = getChainPrefixes({ ...result, args }).map(({ name }, i) => {
      const { generateCode } = OPERATORS[name];
      return generateNullGuard([result, args[2 * i + 2]], builder, (pair) => generateCode(pair, builder, type));
    });
    return [args[0].code, ...steps].map((step) => `${result.code} = ${step}`).join(", ");
  },
};

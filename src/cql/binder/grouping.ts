import { getAggregateFunction } from "../../expressions/aggregate/registry.ts";
import { coerce, DOUBLE, INT, isNumeric, NULL_TYPE } from "../../expressions/coercion.ts";
import type { AggregateCall, CallExpression, Expression } from "../../expressions/expression.ts";
import { createChain, getChainPrefixes, isChain } from "../../expressions/scalar/operator-chain.ts";
import { getTypeKind } from "../../types/sql-types.ts";
import { formatType } from "../../types/type-definition.ts";
import { CqlError } from "../cql-error.ts";
import type { FunctionCall, Token } from "../parser/ast.ts";
import { bindExpression, createRowContext } from "./expression.ts";
import type { Scope } from "./scope.ts";

/** The aggregates whose result is not NULL for any group that has a non-NULL argument. */
const NON_NULL_AGGREGATES = ["SUM", "AVG", "MIN", "MAX", "FIRST", "LAST", "MEDIAN", "PERCENTILE"];

/**
 * Collects the grouping keys and aggregates of one SELECT. An aggregate is first bound as a column after those of the
 * scope. `rewriteOverGroups` then rewrites an expression to read the keys and aggregates of a group.
 */
export class GroupingBinder {
  readonly keys: Expression[] = [];
  readonly aggregates: AggregateCall[] = [];
  /** Where each column was referenced, for the error if it is not a grouping key. */
  readonly columnReferences = new Map<Expression, Token>();
  /** Whether an integer division has an operand that contains an aggregate. */
  hasIntegerDivision = false;
  #aggregateUseCount = 0;
  #hasComputedKey = false;
  readonly #keyIndexesById = new Map<number, number>();
  readonly #aggregateIndexes = new Map<string, number>();
  readonly #idsByExpression = new Map<Expression, number>();
  readonly #idsBySignature = new Map<string, number>();

  /** `isInputOrdered` is true if the rows come from a single windowed stream. */
  constructor(
    private readonly scope: Scope,
    private readonly isInputOrdered: boolean,
    /** In UTC, a literal in local time equals the same literal with an offset of zero. */
    private readonly isUtc: boolean,
  ) {}

  /** Returns an id that structurally equal expressions share. A flat chain has the id of the equivalent tree. */
  getExpressionId(expression: Expression): number {
    return this.#idsByExpression.getOrInsertComputed(expression, () => {
      if (isChain(expression)) return getChainPrefixes(expression).reduce((_, call) => this.getExpressionId(call), 0);
      const content =
        expression.kind === "call"
          ? `${expression.name} ${expression.args.map((arg) => this.getExpressionId(arg))}`
          : expression.kind === "column"
            ? String(expression.index)
            : `${expression.isLocalTime && !this.isUtc ? "local" : typeof expression.value} ${expression.value}`;
      const signature = `${expression.kind} ${formatType(expression.type)} ${content}`;
      return this.#idsBySignature.getOrInsert(signature, this.#idsBySignature.size);
    });
  }

  addKey(key: Expression): void {
    this.#hasComputedKey ||= key.kind === "call";
    if (!this.isKey(key)) this.#keyIndexesById.set(this.getExpressionId(key), this.keys.push(key) - 1);
  }

  isKey(expression: Expression): boolean {
    return this.#findKeyIndex(expression) !== undefined;
  }

  #findKeyIndex(expression: Expression): number | undefined {
    // Most keys are columns, and the id of a call is expensive to compute.
    if (expression.kind === "call" && !this.#hasComputedKey) return undefined;
    return this.#keyIndexesById.get(this.getExpressionId(expression));
  }

  bindAggregate(name: string, node: FunctionCall, depth: number): Expression {
    if (getAggregateFunction({ name }).isOrderSensitive && !this.isInputOrdered) {
      throw new CqlError(node.offset, `${name} depends on row order, so FROM must have exactly one windowed stream.`);
    }
    const context = createRowContext(this.scope, "another aggregate");
    const args = node.args?.map((arg) => bindExpression(arg, context, depth + 1));
    const call = createAggregateCall(name, node, args);
    const signature = `${name} ${call.distinct} ${call.args.map((arg) => this.getExpressionId(arg))}`;
    const index = this.#aggregateIndexes.getOrInsertComputed(signature, () => this.aggregates.push(call) - 1);
    const isNeverNull = this.keys.length > 0 && NON_NULL_AGGREGATES.includes(name) && !call.args[0].nullable;
    const nullable = name !== "COUNT" && !isNeverNull;
    return { kind: "column", index: this.scope.columnCount + index, type: call.type, nullable };
  }

  rewriteOverGroups(expression: Expression): Expression {
    const { type, nullable } = expression;
    if (expression.kind === "literal") return expression;
    const keyIndex = this.#findKeyIndex(expression);
    if (keyIndex !== undefined) return { kind: "column", index: keyIndex, type, nullable };
    if (expression.kind === "call") return this.#rewriteCall(expression);
    const aggregateIndex = expression.index - this.scope.columnCount;
    if (aggregateIndex >= 0) {
      this.#aggregateUseCount++;
      return { ...expression, index: this.keys.length + aggregateIndex };
    }
    const { text, offset } = this.columnReferences.get(expression) as Token;
    throw new CqlError(offset, `Column ${text} is not grouped. Add it to GROUP BY, or aggregate it: MAX(${text}).`);
  }

  #rewriteCall(call: CallExpression): Expression {
    const initialUseCount = this.#aggregateUseCount;
    const rewrite = (operand: Expression): Expression => this.rewriteOverGroups(operand);
    const replaceArgs = (step: CallExpression, args: readonly Expression[]): Expression => {
      const isIntegerDivision = step.name === "/" && getTypeKind(step.type) === "integer";
      this.hasIntegerDivision ||= isIntegerDivision && this.#aggregateUseCount > initialUseCount;
      return { ...step, args };
    };
    if (!isChain(call)) return replaceArgs(call, call.args.map(rewrite));
    const prefixes = getChainPrefixes(call);
    // Testing in ascending order caches the id of each prefix before the next needs it, which bounds the recursion.
    const keyIndex = prefixes.map((prefix) => this.isKey(prefix)).lastIndexOf(true);
    return createChain(rewrite(prefixes[keyIndex] ?? call.args[0]), prefixes.slice(keyIndex + 1), (left, step) =>
      replaceArgs(step, [left, rewrite(step.args[1])]),
    );
  }
}

/** Checks the types of an aggregate call. `boundArgs` is undefined for `*`. */
function createAggregateCall(name: string, node: FunctionCall, boundArgs?: Expression[]): AggregateCall {
  const { distinct, offset } = node;
  const { arity, isOrderSensitive, getResultType } = getAggregateFunction({ name });
  if (boundArgs === undefined ? name !== "COUNT" || distinct : boundArgs.length !== arity) {
    const alternative = name === "COUNT" ? ", or * without DISTINCT" : "";
    const expected = `${arity === 1 ? "1 argument" : "2 arguments"}${alternative}`;
    throw new CqlError(offset, `${name} requires ${expected}, but got ${boundArgs?.length ?? "*"}.`);
  }
  if (distinct && (arity > 1 || isOrderSensitive)) {
    throw new CqlError(offset, `${name} does not accept DISTINCT. Remove it.`);
  }
  const args = (boundArgs ?? []).map((arg) => (arg.type === NULL_TYPE ? coerce(arg, INT) : arg));
  if (name === "PERCENTILE") args[1] = coerceQuantile(args[1], offset);
  const types = args.map((arg) => arg.type);
  const type = getResultType(types);
  if (!type) throw new CqlError(offset, `${name} requires numbers, not ${types.map(formatType).join(", ")}. Use CAST.`);
  const countsRows = name === "COUNT" && !distinct && args[0]?.kind === "literal" && !args[0].nullable;
  return { name, args: countsRows ? [] : args, distinct, type };
}

function coerceQuantile(arg: Expression, offset: number): Expression {
  const quantile = arg.kind === "literal" && !arg.nullable && isNumeric(arg.type) ? Number(arg.value) : NaN;
  if (quantile >= 0 && quantile <= 1) return coerce(arg, DOUBLE);
  const actual = Number.isNaN(quantile) ? "not a numeric constant" : quantile;
  const message = `The second argument of PERCENTILE must be a constant from 0 to 1, but is ${actual}.`;
  throw new CqlError(offset, `${message} For the 95th percentile, use PERCENTILE(x, 0.95).`);
}

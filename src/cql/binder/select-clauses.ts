import { foldName } from "../../common/identifiers.ts";
import type { Expression } from "../../expressions/expression.ts";
import { CqlError } from "../cql-error.ts";
import { checkLimit } from "../limits.ts";
import type { LogicalOrder, LogicalSelect } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import type { Catalog } from "./catalog.ts";
import { checkNotReserved, deduplicateNames, generateColumnName } from "./column-names.ts";
import { type BindContext, bindCondition, bindExpression, createRowContext } from "./expression.ts";
import { type BoundFromClause, bindFromClause } from "./from-clause.ts";
import { GroupingBinder } from "./grouping.ts";
import { parsePositiveInteger } from "./literals.ts";

type BoundSelect = { select: LogicalSelect; names: string[]; hasIntegerDivision: boolean };

/** An item of the select list after `*` is expanded. */
interface OutputColumn {
  readonly textLength: number;
  bind(context: BindContext, depth: number): Expression;
  /** Recurses over the item, so call it only after `bind` has checked the depth. */
  getName(): string;
}

/** Binds the clauses of one SELECT. */
export class SelectBinder {
  readonly #from: BoundFromClause;
  readonly #grouping: GroupingBinder;
  readonly #outputs: OutputColumn[] = [];
  /** Indexes into `#outputs`, by folded alias. */
  readonly #aliasIndexes = new Map<string, number>();
  /** The context of the select list, which accepts columns and aggregates but not aliases. */
  readonly #selectContext: BindContext;

  constructor(
    private readonly node: ast.Select,
    private readonly catalog: Catalog,
  ) {
    this.#from = bindFromClause(node.sources, catalog);
    const { scope, sources } = this.#from;
    const isInputOrdered = sources.length === 1 && catalog.get(node.sources[0].name).isStream;
    this.#grouping = new GroupingBinder(scope, isInputOrdered, catalog.timeZone.isAlignedWithUtc(Infinity));
    const { bindColumn } = createRowContext(scope, "SELECT");
    this.#selectContext = {
      bindColumn: (column, depth) => this.#trackColumn(bindColumn(column, depth), column.name.text, column.offset),
      bindAggregate: (name, call, depth) => this.#grouping.bindAggregate(name, call, depth),
    };
  }

  bind(): BoundSelect {
    const { node } = this;
    const { scope, sources } = this.#from;
    const { keys, aggregates } = this.#grouping;
    for (const item of node.items) this.#addOutputs(item);
    const where = node.where && bindCondition(node.where, createRowContext(scope, "WHERE"));
    for (const key of node.groupBy) {
      this.#grouping.addKey(this.#bindKey(key, this.#findOrdinal(key), createRowContext(scope, "GROUP BY")));
    }
    const items = this.#outputs.map((output) => output.bind(this.#selectContext, 0));
    const having = node.having && bindCondition(node.having, this.#allowAliases(this.#selectContext));
    const emitsRowWhenEmpty = keys.length === 0 && aggregates.some(({ name }) => name === "COUNT");
    const names = this.#outputs.map((output) => output.getName());
    const order = this.#bindOrderBy(items, names);

    let select: LogicalSelect = { kind: "select", sources, where, items, distinct: node.distinct, order };
    if (this.#isGrouped()) {
      const rewrite = (expression: Expression): Expression => this.#grouping.rewriteOverGroups(expression);
      select = {
        ...select,
        items: items.map(rewrite),
        grouping: { keys, aggregates, emitsRowWhenEmpty, having: having && rewrite(having) },
        order: order && mapSortKeys(order, rewrite),
      };
    }
    return { select, names, hasIntegerDivision: this.#grouping.hasIntegerDivision };
  }

  #isGrouped(): boolean {
    return this.#grouping.keys.length + this.#grouping.aggregates.length > 0 || this.node.having !== undefined;
  }

  #trackColumn(column: Expression, text: string, offset: number): Expression {
    this.#grouping.columnReferences.set(column, { text, offset });
    return column;
  }

  #addOutputs(item: ast.SelectItem): void {
    const { scope } = this.#from;
    if (item.kind === "star") {
      const columns = scope.expandStar(item.qualifier);
      this.catalog.countImpliedColumns(columns, item.offset);
      for (const { name, column } of columns) {
        const bind = (): Expression => this.#trackColumn(column, name, item.offset);
        this.#outputs.push({ textLength: 1, bind, getName: () => name });
      }
    } else {
      const { value, alias, textLength } = item;
      if (alias) checkNotReserved(alias);
      if (alias) this.#aliasIndexes.getOrInsert(foldName(alias.text), this.#outputs.length);
      const getName = (): string =>
        alias?.text ?? ((value.kind === "column" && scope.findColumns(value)[0]?.name) || generateColumnName(value));
      this.#outputs.push({ textLength, bind: (context, depth) => bindExpression(value, context, depth), getName });
    }
    checkLimit("columns", this.#outputs.length, item.offset);
  }

  /** Returns the index of the output that `key` refers to, if `key` is a number. */
  #findOrdinal(key: ast.Expression): number | undefined {
    if (key.kind !== "number") return undefined;
    const index = Number(key.text) - 1;
    if (this.#outputs[index]) return index;
    throw new CqlError(key.offset, `Ordinal ${key.text} is not in the select list. Use 1 to ${this.#outputs.length}.`);
  }

  /** Binds the output at `index` again, for the alias or ordinal at `offset`. */
  #expandOutput(index: number, offset: number, context: BindContext, depth = 0): Expression {
    this.catalog.addToTotal("expandedAliasLength", this.#outputs[index].textLength, offset);
    return this.#outputs[index].bind(context, depth);
  }

  /** Extends `context` so that a name refers to a select-list alias unless it refers to a usable column. */
  #allowAliases(context: BindContext): BindContext {
    const bindColumn: BindContext["bindColumn"] = (reference, depth) => {
      const index = findOutputIndex(reference, this.#aliasIndexes);
      if (index === undefined) return context.bindColumn(reference, depth);
      const matches = this.#from.scope.findColumns(reference);
      const mustBeKey = context === this.#selectContext && this.#isGrouped();
      const isColumn = matches.length === 1 && (!mustBeKey || this.#grouping.isKey(matches[0].column));
      if (isColumn) return context.bindColumn(reference, depth);
      return this.#expandOutput(index, reference.offset, context, depth);
    };
    return { ...context, bindColumn };
  }

  /** Binds a GROUP BY or ORDER BY `key`, which refers to the output at `outputIndex` if that is defined. */
  #bindKey(key: ast.Expression, outputIndex: number | undefined, context: BindContext): Expression {
    if (outputIndex !== undefined) return this.#expandOutput(outputIndex, key.offset, context);
    return bindExpression(key, this.#allowAliases(context));
  }

  #bindOrderBy(items: readonly Expression[], names: readonly string[]): LogicalOrder | undefined {
    const { orderBy, distinct } = this.node;
    if (orderBy === undefined) return undefined;
    const itemsById = new Map(items.map((item) => [this.#grouping.getExpressionId(item), item]));
    const nameIndexes = new Map(deduplicateNames(names).map((name, i) => [foldName(name), i]));
    const keys = orderBy.keys.map(({ value, descending }) => {
      // A generated output name, as in `ORDER BY count`, applies only if it does not match exactly one input column.
      const isColumn = value.kind === "column" && this.#from.scope.findColumns(value).length === 1;
      const nameIndex = isColumn ? undefined : findOutputIndex(value, nameIndexes);
      const outputIndex = this.#findOrdinal(value) ?? findOutputIndex(value, this.#aliasIndexes) ?? nameIndex;
      const expression = this.#bindKey(value, outputIndex, this.#selectContext);
      const item = itemsById.get(this.#grouping.getExpressionId(expression));
      if (item || !distinct) return { expression: item ?? expression, descending };
      throw new CqlError(value.offset, "With DISTINCT, an ORDER BY key must be selected. Add it to the select list.");
    });
    return { keys, limit: parsePositiveInteger(orderBy.limit, "LIMIT") };
  }
}

/** Looks up an unqualified column reference in `indexes`, which is keyed by folded name. */
function findOutputIndex(node: ast.Expression, indexes: ReadonlyMap<string, number>): number | undefined {
  return node.kind === "column" && !node.qualifier ? indexes.get(foldName(node.name.text)) : undefined;
}

export function mapSortKeys(order: LogicalOrder, mapKey: (key: Expression) => Expression): LogicalOrder {
  return { ...order, keys: order.keys.map((key) => ({ ...key, expression: mapKey(key.expression) })) };
}

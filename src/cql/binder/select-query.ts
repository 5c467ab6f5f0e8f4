import { coerce, getCommonType } from "../../expressions/coercion.ts";
import type { Expression } from "../../expressions/expression.ts";
import type { Field } from "../../types/value.ts";
import { CqlError, runAtOffset } from "../cql-error.ts";
import { checkLimit } from "../limits.ts";
import type { LogicalRelation, LogicalSelect, LogicalSelectQuery, RelationToStream } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import type { Catalog } from "./catalog.ts";
import { deduplicateNames } from "./column-names.ts";
import { localizeExpression } from "./local-time.ts";
import { roundComparedLiterals } from "./real-literals.ts";
import { bindRStream, summarizeWindows } from "./rstream.ts";
import { mapSortKeys, SelectBinder } from "./select-clauses.ts";

const SLIDE_WARNING = "ISTREAM over a SLIDE window omits a result equal to the previous one. RSTREAM outputs them all.";
const DIVISION_WARNING = "an integer division of aggregates truncates the result. Use AVG, or CAST one side AS DOUBLE.";

/** Binds a query that consists of SELECTs, set operations and an optional relation-to-stream operator. */
export function bindSelectQuery(name: ast.Token, query: ast.SelectQuery, catalog: Catalog): LogicalSelectQuery {
  const nodes = collectSelects(query.relation);
  const results = nodes.map((node) => new SelectBinder(node, catalog).bind());
  const selects = results.map(({ select }) => select);
  const windows = summarizeWindows(selects, catalog);

  const nodeSources = nodes.flatMap((node) => node.sources);
  const unwindowed = nodeSources.find((source) => !source.window && catalog.get(source.name).isStream);
  const { sources, grouping, distinct, order } = selects[0];
  const isPlainFilter = unwindowed && nodeSources.length === 1 && !query.toStream && !grouping && !distinct && !order;
  let toStream: RelationToStream | undefined;
  if (isPlainFilter) {
    selects[0] = { ...selects[0], sources: [{ ...sources[0], window: { kind: "now" } }] };
    toStream = { kind: "istream", isPlainFilter: true };
  } else if (unwindowed) {
    const { text, offset } = unwindowed.name;
    const examples = `${text}[NOW], ${text}[ROWS 100] or ${text}[RANGE 1 MINUTE]`;
    throw new CqlError(offset, `Stream ${text} requires a window in this query. Add one, such as ${examples}.`);
  } else if (query.toStream) {
    const { kind } = query.toStream;
    toStream = kind === "rstream" ? bindRStream(query.toStream, windows, catalog) : { kind };
  }

  if (toStream?.kind === "istream" && windows.slides.length > 0)
    catalog.warnings.add(`Query ${name.text}: ${SLIDE_WARNING}`);
  const hasIntegerDivision = results.some((result) => result.hasIntegerDivision);
  if (hasIntegerDivision) catalog.warnings.add(`Query ${name.text}: ${DIVISION_WARNING}`);

  const fields = getCommonFields(deduplicateNames(results[0].names), selects, nodes);
  const selectsByNode = new Map(nodes.map((node, i) => [node, coerceItems(selects[i], fields, node.offset)]));
  const inputs = [...new Set(selects.flatMap((select) => select.sources.map((source) => source.name)))];
  catalog.add(name, { fields, isStream: toStream !== undefined });
  if (!toStream) catalog.windowSummaries.set(name.text, windows);
  // This follows the grouping, so that it merges no aggregates, whose number determines the layout of saved state.
  const resolveExpression = (expression: Expression): Expression =>
    localizeExpression(roundComparedLiterals(expression), catalog.timeZone);
  const toRelation = (node: ast.Relation): LogicalRelation =>
    node.kind === "select"
      ? mapExpressions(selectsByNode.get(node) as LogicalSelect, resolveExpression)
      : { kind: node.kind, left: toRelation(node.left), right: toRelation(node.right) };
  return { kind: "select", name: name.text, fields, inputs, relation: toRelation(query.relation), toStream };
}

function collectSelects(relation: ast.Relation, depth = 1): ast.Select[] {
  if (relation.kind === "select") return [relation];
  checkLimit("treeDepth", depth, relation.offset);
  return [...collectSelects(relation.left, depth + 1), ...collectSelects(relation.right, depth + 1)];
}

function mapExpressions(select: LogicalSelect, map: (expression: Expression) => Expression): LogicalSelect {
  const { sources, where, grouping, items, order } = select;
  return {
    ...select,
    sources: sources.map((source) => ({ ...source, joinCondition: source.joinCondition && map(source.joinCondition) })),
    where: where && map(where),
    grouping: grouping && {
      ...grouping,
      keys: grouping.keys.map(map),
      aggregates: grouping.aggregates.map((call) => ({ ...call, args: call.args.map(map) })),
      having: grouping.having && map(grouping.having),
    },
    items: items.map(map),
    order: order && mapSortKeys(order, map),
  };
}

/** Returns the output fields, whose types can represent the items of every SELECT in a set operation. */
function getCommonFields(names: readonly string[], selects: LogicalSelect[], nodes: ast.Select[]): Field[] {
  const mismatchIndex = selects.findIndex(({ items }) => items.length !== names.length);
  if (mismatchIndex >= 0) {
    const columnCount = selects[mismatchIndex].items.length;
    const message = `This SELECT has ${columnCount} columns, but the first has ${names.length}.`;
    throw new CqlError(nodes[mismatchIndex].offset, `${message} A set operation requires equal column counts.`);
  }
  return names.map((name, i) => {
    const items = selects.map((select) => select.items[i]);
    const type = runAtOffset(nodes[1]?.offset, () => getCommonType(items), `In the column ${name}, `);
    return { name, type, nullable: items.some((item) => item.nullable) };
  });
}

function coerceItems(select: LogicalSelect, fields: readonly Field[], offset: number): LogicalSelect {
  const coerceItem = (item: Expression, i: number): Expression =>
    item.type === fields[i].type ? item : coerce(item, fields[i].type);
  const items = runAtOffset(offset, () => select.items.map(coerceItem));
  const { distinct, order } = select;
  if (!distinct || !order || items.every((item, i) => item === select.items[i])) return { ...select, items };
  // With DISTINCT, each sort key must remain one of the items.
  const serialize = (expression: Expression): string =>
    JSON.stringify(expression, (_, value) => (typeof value === "bigint" ? `${value}n` : value));
  const coercedItems = new Map(select.items.map((item, i) => [serialize(item), items[i]]));
  return { ...select, items, order: mapSortKeys(order, (key) => coercedItems.get(serialize(key)) ?? key) };
}

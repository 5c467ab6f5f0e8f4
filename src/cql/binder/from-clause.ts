import { assertUnreachable } from "../../common/errors.ts";
import { foldName } from "../../common/identifiers.ts";
import { CqlError } from "../cql-error.ts";
import { CQL_LIMITS, checkLimit } from "../limits.ts";
import type { LogicalSource, WindowSpec } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import type { Catalog, CatalogEntry } from "./catalog.ts";
import { bindCondition, createRowContext } from "./expression.ts";
import { parsePositiveInteger } from "./literals.ts";
import { bindRangeWindow } from "./periods.ts";
import { Scope } from "./scope.ts";

export type BoundFromClause = Readonly<{ sources: readonly LogicalSource[]; scope: Scope }>;

export function bindFromClause(nodes: readonly ast.Source[], catalog: Catalog): BoundFromClause {
  checkLimit("sources", nodes.length, nodes[CQL_LIMITS.sources]?.name.offset);
  const scope = new Scope();
  const sources = nodes.map((node, i): LogicalSource => {
    if (nodes[i + 1]?.joinCondition && !catalog.isStored) rejectJoinTypeAlias(node.alias);
    const entry = catalog.get(node.name);
    const { name, fields } = entry;
    catalog.addToTotal("sourceColumns", fields.length, node.name.offset);
    const alias = node.alias ?? { text: name, offset: node.name.offset };
    if (node.window && !entry.isStream) {
      const remedy = `Remove the window, or make ${name} an ISTREAM.`;
      throw new CqlError(node.window.offset, `${name} is a relation, so it cannot have a window. ${remedy}`);
    }
    const window = node.window && bindWindow(node.window, alias, entry, catalog);
    scope.addSource(alias, entry, node.joinType === "left");
    const joinCondition = node.joinCondition && bindCondition(node.joinCondition, createRowContext(scope, "ON"));
    return { name, alias: alias.text, fields, window, joinType: node.joinType, joinCondition };
  });
  return { sources, scope };
}

/** These words are not reserved, so `s[NOW] ANTI JOIN t` parses as an inner join with the alias ANTI. */
function rejectJoinTypeAlias(alias: ast.Token | undefined): void {
  if (!alias || alias.isQuoted || !/^(ANTI|SEMI|ASOF|OUTER)$/i.test(alias.text)) return;
  const remedy = "Use an inner or LEFT JOIN. If it is an alias, enclose it in double quotes.";
  throw new CqlError(alias.offset, `${alias.text} JOIN is not supported. ${remedy}`);
}

function bindWindow(node: ast.Window, alias: ast.Token, entry: CatalogEntry, catalog: Catalog): WindowSpec {
  switch (node.kind) {
    case "now":
    case "unbounded":
      return { kind: node.kind };
    case "range":
      return bindRangeWindow(node, catalog.timeZone);
    case "rows": {
      // The window precedes the alias, so a column may be qualified by the alias or by the stream name.
      const scope = new Scope();
      scope.addSource(alias, entry);
      const indexes = node.partitionBy.map((column) => {
        const usesStreamName = column.qualifier && foldName(column.qualifier.text) === foldName(entry.name);
        return scope.resolveColumn(usesStreamName ? { ...column, qualifier: undefined } : column).index;
      });
      const rowCount = parsePositiveInteger(node.rowCount, "ROWS");
      return { kind: "rows", rowCount, partitionColumns: [...new Set(indexes)] };
    }
    default:
      return assertUnreachable(node);
  }
}

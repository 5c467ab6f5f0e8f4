import { foldName, formatSuggestion } from "../../common/identifiers.ts";
import type { ColumnExpression } from "../../expressions/expression.ts";
import { CqlError } from "../cql-error.ts";
import type { ColumnReference, Token } from "../parser/ast.ts";
import type { CatalogEntry } from "./catalog.ts";

type ScopeSource = Readonly<{ alias: string; entry: CatalogEntry; firstColumn: number; isNullPadded: boolean }>;
type ScopeColumn = Readonly<{ alias: string; name: string; column: ColumnExpression }>;

/** Resolves column references against the concatenated columns of the sources in a FROM clause. */
export class Scope {
  columnCount = 0;
  readonly #sources = new Map<string, ScopeSource>();

  /** `isNullPadded` is true for the right side of a LEFT JOIN, all of whose columns are nullable. */
  addSource({ text, offset }: Token, entry: CatalogEntry, isNullPadded = false): void {
    if (this.#sources.has(foldName(text))) {
      throw new CqlError(offset, `Duplicate source name ${text} in FROM. Use distinct aliases: s[NOW] AS a.`);
    }
    this.#sources.set(foldName(text), { alias: text, entry, firstColumn: this.columnCount, isNullPadded });
    this.columnCount += entry.fields.length;
  }

  /** Returns the columns of `*`, or of `qualifier.*`. */
  expandStar(qualifier?: Token): ScopeColumn[] {
    return this.#getSources(qualifier).flatMap((source) => source.entry.fields.map((_, i) => getColumn(source, i)));
  }

  /** Returns every column that the reference could refer to. */
  findColumns({ qualifier, name }: ColumnReference): ScopeColumn[] {
    const foldedName = foldName(name.text);
    const matches: ScopeColumn[] = [];
    for (const source of this.#getSources(qualifier)) {
      const index = source.entry.columnIndexes.get(foldedName);
      if (index !== undefined) matches.push(getColumn(source, index));
    }
    return matches;
  }

  resolveColumn(reference: ColumnReference): ColumnExpression {
    const { text, offset, isQuoted } = reference.name;
    const matches = this.findColumns(reference);
    if (matches.length === 1) return matches[0].column;
    if (matches.length > 1) {
      const qualifiedNames = matches.map(({ alias, name }) => `${alias}.${name}`);
      throw new CqlError(offset, `Column ${text} is ambiguous. Qualify it: ${qualifiedNames.join(" or ")}.`);
    }
    const aliases = this.#getSources(reference.qualifier).map(({ alias }) => alias);
    const names = this.expandStar(reference.qualifier).map(({ name }) => name);
    const remedy = formatSuggestion(text, names) + (isQuoted ? " For a string literal, use single quotes." : "");
    throw new CqlError(offset, `Unknown column ${text} in ${aliases.join(" or ")}.${remedy}`);
  }

  #getSources(qualifier?: Token): ScopeSource[] {
    if (qualifier === undefined) return [...this.#sources.values()];
    const { text, offset } = qualifier;
    const source = this.#sources.get(foldName(text));
    if (source) return [source];
    const aliasedSource = this.#getSources().find(({ entry }) => foldName(entry.name) === foldName(text));
    const aliases = (aliasedSource ? [aliasedSource] : this.#getSources()).map(({ alias }) => alias);
    throw new CqlError(offset, `No source named ${text} is in scope.${formatSuggestion(text, aliases)}`);
  }
}

function getColumn({ alias, entry, firstColumn, isNullPadded }: ScopeSource, index: number): ScopeColumn {
  const { name, type, nullable } = entry.fields[index];
  const column = { kind: "column", index: firstColumn + index, type, nullable: nullable || isNullPadded } as const;
  return { alias, name, column };
}

import { readFile } from "node:fs/promises";
import { decodeText } from "../common/charset.ts";
import { findByName, formatSuggestion } from "../common/identifiers.ts";
import { CliError, type CodedError, createFileError, createUsageError } from "./errors.ts";
import { escapeControlCharacters, getDisplayWidth } from "./output/terminal.ts";

/** The number of characters that an excerpt shows on each side of the error. */
const CONTEXT_LENGTH = 70;

/** Calls `callback` with the text of `file`. If it throws an error with a line and a column, adds a source excerpt. */
export async function withQueryFile<T>(file: string, callback: (cql: string) => Promise<T>): Promise<T> {
  const bytes = await readFile(file).catch((error) => Promise.reject(createFileError(file, error)));
  const cql = decodeText(bytes, file);
  try {
    return await callback(cql);
  } catch (error) {
    const { code, message, details = {} } = error as CodedError;
    const { line, column } = details;
    if (error instanceof CliError || typeof line !== "number" || typeof column !== "number") throw error;
    const excerpt = formatExcerpt(cql.split(/\r\n?|\n/), line, column);
    throw new CliError(code, message, { file, ...details }, `  at ${file}:${line}:${column}\n${excerpt}`);
  }
}

/** Formats one of `sourceLines` with its number, and a caret under `column`. `line` and `column` are 1-based. */
export function formatExcerpt(sourceLines: readonly string[], line: number, column: number): string {
  const formatRange = (start: number, end: number): string =>
    escapeControlCharacters((sourceLines[line - 1] ?? "").slice(Math.max(0, start), end).replaceAll("\t", " "));
  const prefix = formatRange(column - 1 - CONTEXT_LENGTH, column - 1);
  const gutter = `  ${line}`;
  const caretLine = `${" ".repeat(gutter.length)} | ${" ".repeat(getDisplayWidth(prefix))}^`;
  return `${gutter} | ${prefix}${formatRange(column - 1, column + CONTEXT_LENGTH)}\n${caretLine}`;
}

/** Returns the item called `name`, or throws a usage error with a suggestion. */
export function getByName<T extends { name: string }>(items: readonly T[], name: string, kind: "stream" | "query"): T {
  const item = findByName(items, name);
  if (item) return item;
  const knownNames = items.map((candidate) => candidate.name);
  throw createUsageError(`Unknown ${kind} "${name}".${formatSuggestion(name, knownNames)}`);
}

/** Returns the query called `name`, or the last query if `name` is undefined. */
export function selectQuery<T extends { name: string }>(queries: readonly T[], name: string | undefined): T {
  if (queries.length === 0) throw createUsageError("There is no query to print. Add one with REGISTER QUERY.");
  return name === undefined ? queries[queries.length - 1] : getByName(queries, name, "query");
}

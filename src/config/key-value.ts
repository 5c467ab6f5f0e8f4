import { OgawaError } from "../common/errors.ts";
import { foldName, formatSuggestion } from "../common/identifiers.ts";
import { PROPERTIES, type PropertyDefinition, type PropertyKey } from "./property-definitions.ts";

/** An unparsed `key = value` pair. */
export interface Assignment {
  readonly key: string;
  readonly value: string;
  /** The file and line, or the environment variable. It prefixes error messages. */
  readonly origin?: string;
  /** The location of a `SET` statement. */
  readonly line?: number;
  readonly column?: number;
}

export function createPropertyError({ key, origin, line, column }: Assignment, message: string): OgawaError {
  const details = { key: truncateText(key), line, column };
  return new OgawaError("INVALID_PROPERTY", origin ? `${origin}: ${message}` : message, details);
}

/** Suggests a key with the same last segment as `key` if there is one, and otherwise the closest spelling. */
export function formatUnknownKey(displayedKey: string, knownKeys: readonly PropertyKey[], key = displayedKey): string {
  const getLastSegment = (name: string): string => foldName(name.slice(name.lastIndexOf(".") + 1));
  const matches = knownKeys.filter((knownKey) => getLastSegment(knownKey) === getLastSegment(key));
  return `Unknown property ${truncateText(displayedKey)}.${formatSuggestion(key, matches.length > 0 ? matches : knownKeys)}`;
}

export function truncateText(text: string): string {
  return text.length > 100 ? `${text.slice(0, 100)}…` : text;
}

/** Parses and validates the value of `key`. An empty value unsets a property that has no default. */
export function parseAssignment(key: PropertyKey, assignment: Assignment): unknown {
  const { type, default: defaultValue }: PropertyDefinition = PROPERTIES[key];
  const text = assignment.value.trim();
  if (text === "" && defaultValue === undefined) return undefined;
  const value = type.parse(text);
  if (value !== undefined) return value;
  const actual = type.isSecret ? "" : `, not ${JSON.stringify(truncateText(text))}`;
  throw createPropertyError(assignment, `${assignment.key} must be ${type.expected}${actual}.`);
}

/** Ignoring Hitachi's input filter would evaluate the tuples that it excludes. `key` has no stream name. */
export function rejectHitachiFilter(key: string, assignment: Assignment): void {
  if (key !== "stream.filterMode" || assignment.value.trim().toLowerCase() !== "condition") return;
  const remedy = "Remove it, and move stream.filterCondition to a WHERE clause.";
  throw createPropertyError(assignment, `${truncateText(assignment.key)}=condition is not supported. ${remedy}`);
}

import { KEYWORDS } from "./keywords.ts";

export interface Token {
  text: string;
  kind?: "comment" | "string" | "literal" | "keyword";
  /** Whether the token contains `errorOffset`. */
  hasError: boolean;
}

/** Both fields are 1-based. */
export interface SourceLocation {
  line: number;
  column: number;
}

const TOKEN_PATTERN =
  /(?<comment>(?:--|\/\/).*|\/\*[\s\S]*?(?:\*\/|$))|(?<string>'[^']*'?)|(?<literal>\d[\w.]*)|"[^"]*"?|[\p{L}\d_]+|\s+|\S/gu;

/** Converts a location to an offset in `text`, clamped to the last non-whitespace character. */
export function toOffset(text: string, { line, column }: SourceLocation): number {
  const lineOffset = text.split("\n", line - 1).reduce((offset, lineText) => offset + lineText.length + 1, 0);
  return Math.min(lineOffset + column - 1, text.trimEnd().length - 1);
}

/** Splits `cql` into tokens for syntax highlighting. Their concatenation equals `cql`. */
export function tokenize(cql: string, errorOffset = -1): Token[] {
  return Array.from(cql.matchAll(TOKEN_PATTERN), ({ 0: text, index, groups = {} }) => {
    const matchedKind = (["comment", "string", "literal"] as const).find((kind) => groups[kind] !== undefined);
    const kind = KEYWORDS.has(text.toUpperCase()) ? "keyword" : matchedKind;
    return { text, kind, hasError: index <= errorOffset && errorOffset < index + text.length };
  });
}

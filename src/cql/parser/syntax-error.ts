import { distance } from "fastest-levenshtein";
import { CqlError } from "../cql-error.ts";
import { RESERVED_WORDS } from "./ast.ts";

export interface ParseFailure {
  readonly location: { readonly start: { readonly offset: number } };
  readonly expected: readonly { readonly text?: string; readonly description?: string }[];
}

/** Remedies for tokens that come from another SQL dialect or from a word processor. */
const TOKEN_REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/^[‘’“”]/, `This is a curly quote. Use straight quotes: 'text' and "name".`],
  [/^[！-～]/, "This is a full-width character. Use its ASCII equivalent."],
  [/^`/, 'Put a name in double quotes: "name".'],
  [/^(==|=)$/, "The equality operator is a single =."],
  [/^&/, "Use AND."],
  [/^:/, "Use CAST(x AS type)."],
  [/^#/, "A comment starts with -- or //."],
  [/^CREATE$/i, "Use REGISTER STREAM or REGISTER QUERY."],
  [/^OVER$/i, "Write the window after its stream: FROM s[ROWS 10]."],
  [/^USING$/i, "Use ON a.x = b.x."],
  [/^\[/, "Write the window between a stream and its alias: FROM s[ROWS 10] AS a."],
  [/^NULLS$/i, "NULL sorts last. To sort it first, begin with the key x IS NULL DESC."],
  [/^FILTER$/i, "Put the condition inside the aggregate: COUNT(CASE WHEN condition THEN 1 END)."],
  [/^IS$/i, "IS tests only for NULL. Compare other values with =."],
  [/^ILIKE$/i, "Use LOWER(text) LIKE pattern."],
  [/^MINUS$/i, "Use EXCEPT."],
  [/^TOP$/i, "End the SELECT with ORDER BY x LIMIT n."],
  [/^WITH$/i, "Register each common table expression as a query, and read it by name."],
];

/** Converts Peggy's error for `text` to a CqlError that lists the expected tokens and suggests a remedy. */
export function toCqlError(failure: ParseFailure, text: string): CqlError {
  const { offset } = failure.location.start;
  const expected = getExpectedTokens(failure);
  const [token] = /^(?:\p{ID_Continue}+|.|)/su.exec(text.slice(offset, offset + 60)) as RegExpExecArray;
  const previousEnd = text.slice(0, offset).trimEnd().length;
  const [previousWord] = /\w*$/.exec(text.slice(Math.max(previousEnd - 30, 0), previousEnd)) as RegExpExecArray;

  // A misspelled keyword is parsed as an alias, so the parser fails one word after it.
  const keyword = findSimilarKeyword(previousWord, expected);
  if (keyword && !findSimilarKeyword(token, expected) && previousWord.toUpperCase() !== keyword) {
    const message = `${previousWord} is not a keyword. Did you mean ${keyword}?`;
    return new CqlError(previousEnd - previousWord.length, message);
  }
  // Where the statement could end, a long list of possible continuations is not informative.
  const alternatives = expected.length > 6 && expected.includes('";"') ? ["another clause", '";"'] : expected;
  const expectedText = new Intl.ListFormat("en", { type: "disjunction" }).format(alternatives) || "another token";
  const message = `Expected ${expectedText}, but found ${token ? JSON.stringify(token) : "the end of the file"}.`;
  const remedy = findRemedy(token, previousWord, expected);
  return new CqlError(token ? offset : previousEnd, remedy ? `${message} ${remedy}` : message);
}

function getExpectedTokens({ expected }: ParseFailure): string[] {
  const tokens = new Set(expected.flatMap(({ text, description }) => description ?? (text ? `"${text}"` : [])));
  // These can follow almost any token, and would obscure the others.
  const omitted = ["an operator", "an alias", '"."', "space"];
  if (tokens.has("an expression")) omitted.push("a name", "a number", "a 'string'", '"("');
  return [...tokens].filter((token) => !omitted.includes(token));
}

function findRemedy(token: string, previousWord: string, expected: readonly string[]): string | undefined {
  const keyword = findSimilarKeyword(token, expected);
  if (keyword) return `Did you mean ${keyword}?`;
  if (RESERVED_WORDS.has(token.toUpperCase()) && expected.includes("a name")) {
    return `${token.toUpperCase()} is a reserved word. To use it as a name, put it in double quotes: "${token}".`;
  }
  if (/^(REGISTER|SET)$/i.test(token) && expected.includes('";"')) return "Add a semicolon before this statement.";
  const remedy = TOKEN_REMEDIES.find(([pattern]) => pattern.test(token) || pattern.test(previousWord))?.[1];
  const isLimitMissing = expected.includes("LIMIT") && !expected.includes("ORDER BY");
  return remedy ?? (isLimitMissing ? "ORDER BY requires a LIMIT, such as LIMIT 10." : undefined);
}

/** Returns the keyword in `expected` that differs from `word` by at most one edit or one transposition. */
function findSimilarKeyword(word: string, expected: readonly string[]): string | undefined {
  const upperWord = word.toUpperCase();
  const sortLetters = (text: string): string => [...text].sort().join("");
  return expected.find((keyword) => {
    const [firstWord] = keyword.split(" ");
    if (!/^[A-Z_]{4,}$/.test(firstWord)) return false;
    return distance(upperWord, firstWord) <= (sortLetters(upperWord) === sortLetters(firstWord) ? 2 : 1);
  });
}

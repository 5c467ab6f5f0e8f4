import { formatSuggestion } from "../../common/identifiers.ts";
import { AGGREGATE_FUNCTIONS } from "../../expressions/aggregate/registry.ts";
import { SCALAR_FUNCTIONS } from "../../expressions/scalar/registry.ts";
import { CqlError } from "../cql-error.ts";
import type { Token } from "../parser/ast.ts";

/** The scalar functions that use call syntax, as opposed to operators and CASE. */
export const CALLABLE_SCALAR_NAMES: readonly string[] = [...SCALAR_FUNCTIONS]
  .filter(([name, { usage }]) => usage.startsWith(`${name}(`))
  .map(([name]) => name);

export const SYNONYMS: ReadonlyMap<string, string> = new Map([
  ["CEILING", "CEIL"],
  ["CHAR_LENGTH", "LENGTH"],
  ["CHARACTER_LENGTH", "LENGTH"],
  ["CORR", "CORREL"],
  ["COVAR_SAMP", "COVAR"],
  ["IFNULL", "COALESCE"],
  ["POW", "POWER"],
  ["SPLENGTH", "LENGTH"],
  ["STDDEV_SAMP", "STDDEV"],
  ["SUBSTR", "SUBSTRING"],
  ["VAR_SAMP", "VAR"],
  ["VARIANCE", "VAR"],
]);

const FUNCTION_NAMES = new Set([...CALLABLE_SCALAR_NAMES, ...AGGREGATE_FUNCTIONS.keys(), ...SYNONYMS.keys()]);

/** Remedies for functions of other SQL dialects, for which the most similar name would be misleading. */
const FUNCTION_REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/^LOG$/, "Use LN, LOG10 or LOG2."],
  [/^(IF|IIF)$/, "Use CASE WHEN condition THEN a ELSE b END."],
  [/^NVL$/, "Use COALESCE."],
  [/^(LEFT|RIGHT)$/, "Use SUBSTRING(text, start, count)."],
  [/^(YEAR|MONTH|DAY|HOUR|MINUTE|SECOND)$/, "Use EXTRACT(unit FROM time)."],
  [/^(DATE|TIME)$/, "Use CAST(x AS type)."],
  [/^NOW$/, "A query cannot read the clock. Each output row has the time of its instant in _time."],
  [/^[IDR]STREAM$/, "Put it around the entire query: ISTREAM (SELECT …)."],
];

/** Returns the key in SCALAR_FUNCTIONS or AGGREGATE_FUNCTIONS that a function name or synonym refers to. */
export function resolveFunctionName({ text, offset }: Token): string {
  const name = text.toUpperCase();
  if (FUNCTION_NAMES.has(name)) return SYNONYMS.get(name) ?? name;
  const remedy = FUNCTION_REMEDIES.find(([pattern]) => pattern.test(name))?.[1];
  const suffix = remedy ? ` ${remedy}` : formatSuggestion(name, [...FUNCTION_NAMES]);
  throw new CqlError(offset, `Unknown function ${text}.${suffix}`);
}

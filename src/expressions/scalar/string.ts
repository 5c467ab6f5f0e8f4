import { EvaluationError } from "../../common/errors.ts";
import { getComparator, getTypeKind } from "../../types/sql-types.ts";
import { quoteText, ValueError } from "../../types/value-error.ts";
import { BOOLEAN, coerce, INT, INT_BOOLEAN, NUMERIC_TYPES, VARCHAR } from "../coercion.ts";
import type { Expression } from "../expression.ts";
import { countCodePoints, createLikeMatcher, getSubstring, trimEnd, trimStart } from "../text/code-points.ts";
import { compileRegExp, replaceFirstMatch, validateRegExp } from "../text/java-regexp.ts";
import { generateCall } from "./codegen.ts";
import type { ScalarFunction, ScalarFunctionTable, TypeChecker } from "./scalar-function.ts";
import { createSignature, defineFunction, defineInfixSyntax } from "./scalar-function.ts";

const TEXT_TO_TEXT = createSignature([VARCHAR], VARCHAR);
const TEXT_TO_INT = createSignature([VARCHAR], INT);
const TEXT_PREDICATE = createSignature([VARCHAR, VARCHAR], INT_BOOLEAN);
const TRIM_SIGNATURE = createSignature([VARCHAR, VARCHAR], VARCHAR, 1);

const CONCAT: ScalarFunction = {
  usage: "CONCAT(a, …)",
  summary: "Concatenates values of any type as text. NULL if any argument is NULL.",
  checkTypes: (args) => (args.length ? { type: VARCHAR, args: args.map((arg) => coerce(arg, VARCHAR)) } : undefined),
  generateCode: (args) => args.map((arg) => arg.code).join(" + "),
};

function defineTextComparison(name: string, relation: string, predicate: (order: number) => boolean): ScalarFunction {
  const compare = getComparator(VARCHAR);
  const evaluate = (a: string, b: string): number => Number(predicate(compare(a, b)));
  const summary = `1 if the first ${relation} the second, else 0.`;
  return defineFunction(`${name}(text, text)`, summary, TEXT_PREDICATE, evaluate);
}

/** Wraps `compile` with a cache of the last pattern, and converts its ValueError to EVALUATION_FAILED. */
function cacheLastPattern<T>(compile: (pattern: string) => T): (pattern: string) => T {
  let cache: { pattern: string; compiled: T } | undefined;
  return (pattern) => {
    try {
      if (cache?.pattern !== pattern) cache = { pattern, compiled: compile(pattern) };
    } catch (error) {
      throw error instanceof ValueError ? new EvaluationError("EVALUATION_FAILED", error.message) : error;
    }
    return cache.compiled;
  };
}

function defineRegExpFunction(
  usage: string,
  summary: string,
  checkSignature: TypeChecker,
  evaluate: (text: string, pattern: RegExp, replacement: string) => string | number,
): ScalarFunction {
  return {
    usage,
    summary,
    checkTypes(args) {
      const call = checkSignature(args);
      // The server only parses the pattern. Matching can take unbounded time, so it runs only in the runner.
      const pattern = call && getStringLiteral(args[1]);
      if (pattern !== undefined) validateRegExp(pattern);
      return call;
    },
    canThrow: ({ args }) => args[1].kind !== "literal",
    hasUnboundedCost: true,
    generateCode(args, builder) {
      const getRegExp = cacheLastPattern(compileRegExp);
      const evaluatePattern = (text: string, pattern: string, replacement: string): string | number =>
        evaluate(text, getRegExp(pattern), replacement);
      return generateCall(evaluatePattern, args, builder);
    },
  };
}

function getStringLiteral(arg: Expression | undefined): string | undefined {
  return arg?.kind === "literal" && getTypeKind(arg.type) === "text" ? ((arg.value as string) ?? undefined) : undefined;
}

export const STRING_FUNCTIONS: ScalarFunctionTable = {
  "||": { ...CONCAT, ...defineInfixSyntax("||", "a", "b") },
  CONCAT,
  LIKE: {
    usage: "text [NOT] LIKE pattern [ESCAPE 'c']",
    summary: "`%` matches any text and `_` matches one character. Case-sensitive.",
    isOperator: true,
    hasUnboundedCost: true,
    formatCall: ([arg, pattern, escapeText]) => `${arg} LIKE ${pattern}${escapeText ? ` ESCAPE ${escapeText}` : ""}`,
    checkTypes(args) {
      const escapeText = getStringLiteral(args[2]) ?? "\\";
      if (countCodePoints(escapeText) === 1) return createSignature([VARCHAR, VARCHAR, VARCHAR], BOOLEAN, 1)(args);
      throw new ValueError(`ESCAPE must be exactly one character, but is ${quoteText(escapeText)}.`);
    },
    generateCode(args, builder) {
      const getMatcher = cacheLastPattern((pattern) => createLikeMatcher(pattern, getStringLiteral(args[2])));
      return generateCall((text: string, pattern: string) => getMatcher(pattern)(text), args, builder);
    },
  },
  UPPER: defineFunction("UPPER(text)", "Converts to upper case.", TEXT_TO_TEXT, (text: string) => text.toUpperCase()),
  LOWER: defineFunction("LOWER(text)", "Converts to lower case.", TEXT_TO_TEXT, (text: string) => text.toLowerCase()),
  LENGTH: defineFunction("LENGTH(text)", "The number of code points.", TEXT_TO_INT, countCodePoints),
  TRIM: defineFunction(
    "TRIM(text[, characters])",
    "Removes spaces, or `characters`, from both ends. Also `TRIM(LEADING 'x' FROM text)`.",
    TRIM_SIGNATURE,
    (text: string, characters?: string) => trimEnd(trimStart(text, characters), characters),
  ),
  LTRIM: defineFunction("LTRIM(text[, characters])", "Trims the start.", TRIM_SIGNATURE, trimStart),
  RTRIM: defineFunction("RTRIM(text[, characters])", "Trims the end.", TRIM_SIGNATURE, trimEnd),
  SUBSTRING: defineFunction(
    "SUBSTRING(text, start[, count])",
    "The substring at the 1-based position `start`. Also `SUBSTRING(text FROM start FOR count)`.",
    createSignature([VARCHAR, INT, INT], VARCHAR, 1),
    getSubstring,
  ),
  REPLACE: defineFunction(
    "REPLACE(text, old, new)",
    "Replaces every occurrence.",
    createSignature([VARCHAR, VARCHAR, VARCHAR], VARCHAR),
    (text: string, old: string, replacement: string) => (old === "" ? text : text.replaceAll(old, () => replacement)),
  ),
  LEQ: defineTextComparison("LEQ", "equals", (order) => order === 0),
  LGE: defineTextComparison("LGE", "sorts after or equals", (order) => order >= 0),
  LGT: defineTextComparison("LGT", "sorts after", (order) => order > 0),
  LLE: defineTextComparison("LLE", "sorts before or equals", (order) => order <= 0),
  LLT: defineTextComparison("LLT", "sorts before", (order) => order < 0),
  REGEXP_SEARCH: defineRegExpFunction(
    "REGEXP_SEARCH(text, pattern)",
    "1 if `text` contains a match, else 0.",
    TEXT_PREDICATE,
    (text, pattern) => Number(pattern.test(text)),
  ),
  REGEXP_FIRSTSEARCH: defineRegExpFunction(
    "REGEXP_FIRSTSEARCH(text, pattern)",
    "The first match, or the empty string.",
    createSignature([VARCHAR, VARCHAR], VARCHAR),
    (text, pattern) => pattern.exec(text)?.[0] ?? "",
  ),
  REGEXP_REPLACE: defineRegExpFunction(
    "REGEXP_REPLACE(text, pattern, new)",
    "Replaces the first match. In `new`, `$0` is the match, `$1` is its first group, and a backslash escapes.",
    createSignature([VARCHAR, VARCHAR, VARCHAR], VARCHAR),
    replaceFirstMatch,
  ),
  DECIMAL_TOSTRING: {
    usage: "DECIMAL_TOSTRING(number)",
    summary: "The number as text.",
    checkTypes: (args) => createSignature([NUMERIC_TYPES], VARCHAR)(args) && CONCAT.checkTypes(args),
    generateCode: CONCAT.generateCode,
  },
};

// JavaScript regular expressions, extended with the Java syntax that Hitachi's query files use.
import { quoteText, ValueError } from "../../types/value-error.ts";

/** V8 parses a longer pattern, but may reject it at the first match. */
const MAX_LENGTH = 30_000;

/** Java's `\p{…}` classes that JavaScript lacks, or defines differently. */
const JAVA_CLASSES = new Map([
  ["Lower", "a-z"],
  ["Upper", "A-Z"],
  ["Alpha", "a-zA-Z"],
  ["Digit", "0-9"],
  ["Alnum", "a-zA-Z0-9"],
  ["XDigit", "0-9a-fA-F"],
  ["Punct", "!-/:-@\\x5b-`{-~"],
  ["Graph", "!-~"],
  ["Print", " -~"],
  ["Blank", " \\t"],
  ["Space", " \\t-\\r"],
  ["Cntrl", "\\x00-\\x1f\\x7f"],
  ["InHiragana", "\\u3040-\\u309f"],
  ["InKatakana", "\\u30a0-\\u30ff"],
  ["InCJKUnifiedIdeographs", "\\u4e00-\\u9fff"],
]);

const JAVA_ANCHORS = new Map([
  ["\\A", "(?<![^])"],
  ["\\z", "(?![^])"],
  ["\\Z", "(?=\\n?(?![^]))"],
]);

const JAVA_TOKEN = /\\Q(.*?)(?:\\E|$)|\\[pPu]\{([\w=]*)\}|\\[wdsWDS]-|\\.|\{\d+(?:,\d*)?\}|&&|[[\]}]/gsu;
const UNICODE_PROPERTY = /\\p\{[\w=]*\}/gi;

/**
 * Unicode mode rejects an unnecessary backslash, but accepts any character as a code point escape. `RegExp.escape` is
 * unsuitable: UNICODE_PROPERTY would match the second backslash in its `\\p{2}`.
 */
function escapeText(text: string): string {
  return text.replace(/[^a-z\d]/giu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

function translatePattern(pattern: string): { source: string; flags: string } {
  if (pattern.length > MAX_LENGTH) {
    throw createPatternError(pattern, `its length is ${pattern.length}, but can be at most ${MAX_LENGTH}`);
  }
  const [prefix, flags = ""] = /^\(\?([ims]+)\)/.exec(pattern) ?? [""];
  let isInClass = false;
  const source = pattern.slice(prefix.length).replace(JAVA_TOKEN, (token, quotedText?: string, name = "") => {
    if (quotedText !== undefined) return escapeText(quotedText);
    const ranges = JAVA_CLASSES.get(name);
    if (ranges && token[1] === "p") return isInClass ? ranges : `[${ranges}]`;
    if (ranges && !isInClass) return `[^${ranges}]`;
    if (isInClass && (ranges || token === "[" || token === "&&")) {
      throw createPatternError(pattern, `${token} is not supported in a class. For a literal, escape it with \\`);
    }
    if (token === "[" || (token === "]" && isInClass)) {
      isInClass = !isInClass;
      return token;
    }
    if (/^\\[wds]-$/i.test(token)) return token.slice(0, 2) + escapeText("-");
    if (/^(?:\\[^a-z\d]|[\]}])$/iu.test(token)) return escapeText(token.replace("\\", ""));
    return JAVA_ANCHORS.get(token) ?? token;
  });
  return { source, flags: [...new Set(flags)].join("") };
}

function createPatternError(pattern: string, cause: string): ValueError {
  return new ValueError(`The regular expression ${quoteText(pattern)} is invalid: ${cause}.`);
}

function createRegExp(pattern: string, source: string, flags = ""): RegExp {
  try {
    return new RegExp(source, `${flags}u`);
  } catch (error) {
    throw createPatternError(pattern, (error as Error).message.split(": ").at(-1) as string);
  }
}

export function compileRegExp(pattern: string): RegExp {
  const { source, flags } = translatePattern(pattern);
  return createRegExp(pattern, source, flags);
}

const validProperties = new Set<string>();

/**
 * Throws if `compileRegExp` would, but is fast enough for the server process: it omits the flags, and validates each
 * Unicode property only once. Both are expensive to expand, and neither affects the syntax.
 */
export function validateRegExp(pattern: string): void {
  const source = translatePattern(pattern).source.replace(UNICODE_PROPERTY, (property) => {
    if (!validProperties.has(property)) createRegExp(pattern, property);
    validProperties.add(property);
    return "\\d";
  });
  createRegExp(pattern, source);
}

/** As in Java, `$0` is the match, `$1` its first group, and a backslash escapes the next character. */
export function replaceFirstMatch(text: string, pattern: RegExp, replacement: string): string {
  const match = pattern.exec(text);
  if (match === null) return text;
  const expanded = replacement.replace(/\\(.)|\$([1-9]\d|\d)/gs, (token, escaped?: string, digits = "") => {
    if (escaped !== undefined) return escaped;
    if (Number(digits) < match.length) return match[digits] ?? "";
    return Number(digits[0]) < match.length ? (match[digits[0]] ?? "") + digits[1] : token;
  });
  return text.slice(0, match.index) + expanded + text.slice(match.index + match[0].length);
}

import { createMismatchError, formatType, type TypeDefinition, unboxValue } from "./type-definition.ts";
import type { SqlType } from "./value.ts";
import { quoteText, ValueError } from "./value-error.ts";

function checkLength(text: string, type: SqlType): string {
  if (type.size === undefined || text.length <= type.size) return text;
  let length = 0;
  for (const _ of text) length++;
  if (length <= type.size) return text;
  throw new ValueError(`${quoteText(text)} has ${length} characters, too long for ${formatType(type)}.`, true);
}

/** Compares by code point. JavaScript compares by UTF-16 code unit, which sorts emoji before U+E000 to U+FFFF. */
function compareText(a: string, b: string): number {
  if (a === b) return 0;
  const minLength = Math.min(a.length, b.length);
  let i = 0;
  while (i < minLength && a.charCodeAt(i) === b.charCodeAt(i)) i++;
  return i === minLength ? a.length - b.length : (a.codePointAt(i) as number) - (b.codePointAt(i) as number);
}

export const TEXT_TYPE: TypeDefinition = {
  kind: "text",
  sizeRange: [1, 2 ** 31 - 1],
  compare: compareText,
  createParser: (type) => (text) => checkLength(text, type),
  createVerifier: (type) => (userValue) => {
    const value = unboxValue(userValue);
    if (typeof value !== "string") throw createMismatchError(userValue, type, "a string");
    // UTF-8 cannot encode a lone surrogate, and downstream queries must see the value that is stored.
    return checkLength(value.toWellFormed(), type);
  },
};

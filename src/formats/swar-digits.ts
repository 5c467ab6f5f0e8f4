// Parses the four ASCII bytes of a little-endian `word` at once (SWAR: SIMD within a register).
// The expressions are source text, because V8 inlines too few calls into a compiled JSON layout.
import { CodeBuilder } from "../common/code-builder.ts";

export const ARE_DIGITS_CODE = "((((word ^ 0x30303030) + 0x76767676) | word) & 0x80808080) === 0";

/** Combines adjacent digits into two-digit values, and then combines those. */
export const FOUR_DIGITS_CODE = "(Math.imul((Math.imul(word & 0x0f0f0f0f, 0xa01) >> 8) & 0x00ff00ff, 0x640001) >> 16)";

/** Returns −1 unless all four bytes are digits. */
export const parseFourDigits: (word: number) => number = new CodeBuilder().build(
  `return (word) => (${ARE_DIGITS_CODE} ? ${FOUR_DIGITS_CODE} : -1)`,
);

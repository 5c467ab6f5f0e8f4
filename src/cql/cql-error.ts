import { OgawaError } from "../common/errors.ts";
import { ValueError } from "../types/value-error.ts";

/** A syntax or semantic error at `offset` in the text of a query file. */
export class CqlError extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

/** Runs `action`, and converts a ValueError that it throws to a CqlError at `offset`. */
export function runAtOffset<T>(offset: number, action: () => T, messagePrefix = ""): T {
  try {
    return action();
  } catch (error) {
    throw error instanceof ValueError ? new CqlError(offset, messagePrefix + error.message) : error;
  }
}

/** Returns a function that converts offsets, given in ascending order, to a line and a column in code points. */
export function createLocator(text: string): (offset: number) => { line: number; column: number } {
  let [index, line, column] = [0, 1, 1];
  return (offset) => {
    for (; index < offset; index += (text.codePointAt(index) as number) > 0xffff ? 2 : 1) {
      if (text[index] === "\n" || (text[index] === "\r" && text[index + 1] !== "\n")) [line, column] = [line + 1, 1];
      else column++;
    }
    return { line, column };
  };
}

/** The maximum length of the source excerpt on each side of an error. */
const CONTEXT_LENGTH = 200;

export function toInvalidQueryError({ offset, message }: CqlError, text: string): OgawaError {
  const [before] = /[^\r\n]*$/.exec(text.slice(Math.max(offset - CONTEXT_LENGTH - 1, 0), offset)) as RegExpExecArray;
  const [after] = text.slice(offset, offset + CONTEXT_LENGTH + 1).split(/[\r\n]/);
  const source =
    (before.length > CONTEXT_LENGTH ? `…${before.slice(1)}` : before) +
    (after.length > CONTEXT_LENGTH ? `${after.slice(0, -1)}…` : after);
  // Messages quote identifiers, which can have any length.
  const truncatedMessage = message.replace(/(\S{100})\S+/g, "$1…").slice(0, 1000);
  const details = { ...createLocator(text)(offset), source: source.toWellFormed() };
  return new OgawaError("INVALID_QUERY", truncatedMessage.toWellFormed(), details);
}

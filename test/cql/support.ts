import { OgawaError } from "../../src/common/errors.ts";
import { planFile } from "../support/plan.ts";

export const STREAMS =
  "REGISTER STREAM s (ts TIMESTAMP, k VARCHAR(8), v INT NULL); REGISTER STREAM r (ts TIMESTAMP, k VARCHAR(8), w DOUBLE);";

/** Returns a file that registers `query` as q, starting on line 3. */
export const createQueryFile = (query: string) => `${STREAMS}\nREGISTER QUERY q\n${query}`;

/** Returns the message and details of the INVALID_QUERY error for `text`, or undefined if it is valid. */
export function getQueryError(text: string) {
  try {
    planFile(text, []);
  } catch (error) {
    if (error instanceof OgawaError && error.code === "INVALID_QUERY")
      return { message: error.message, ...error.details };
    throw error;
  }
}

export const joinGenerated = (count: number, createItem: (i: number) => string, separator: string) =>
  Array.from({ length: count }, (_, i) => createItem(i)).join(separator);

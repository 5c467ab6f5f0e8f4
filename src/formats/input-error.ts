// Browser-safe: the client uses it to renumber an error from a position in one request to a position in the file.
import { OgawaError } from "../common/errors.ts";

/** The `details` of an error in ingested data. They determine its code and its message. */
export type InputErrorDetails = {
  /** The 1-based index of the invalid tuple. Absent if the body itself is malformed. */
  readonly row?: number;
  readonly column?: string;
  /** The 1-based line number. */
  readonly line: number;
  /** The message without its location. */
  readonly reason: string;
};

/** Creates an INVALID_TUPLE error if `details` has a `row`, and otherwise an INVALID_BODY error. */
export function createInputError(details: InputErrorDetails): OgawaError {
  const { row, column, line, reason } = details;
  if (row === undefined) return new OgawaError("INVALID_BODY", `Line ${line}: ${reason}`, details);
  const location = column === undefined ? `Row ${row}` : `Row ${row}, column ${column}`;
  return new OgawaError("INVALID_TUPLE", `${location}: ${reason}`, details);
}

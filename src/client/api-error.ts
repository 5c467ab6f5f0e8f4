import type { ErrorCode } from "../common/errors.ts";

/** An error response. If no response came from Ogawa, `code` is `UNREACHABLE` and `status` is 0 or a proxy's status. */
export class ApiError extends Error {
  override readonly name = "ApiError";

  constructor(
    readonly code: ErrorCode | "UNREACHABLE",
    readonly status: number,
    message: string,
    /** The other fields of the response, such as `line`, `column`, `row` or `blocked`. */
    readonly details: Readonly<Record<string, unknown>> = {},
    /** The `Retry-After` header, in milliseconds. */
    readonly retryAfter?: number,
  ) {
    super(message);
  }
}

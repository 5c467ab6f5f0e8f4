import type { ServerResponse } from "node:http";
import { finished } from "node:stream";
import { ERRORS, type ErrorCode, type OgawaError } from "../common/errors.ts";

export const JSON_CONTENT_TYPE = "application/json; charset=utf-8";

/** The value of the Retry-After header, by status. */
export const RETRY_AFTER_SECONDS: Readonly<Record<number, number>> = { 429: 1, 503: 1, 507: 30 };

/** Ingest routes report a group that is not running as 503, which tells a producer to retain its tuples and retry. */
export function getErrorStatus(code: ErrorCode, isIngestRoute = false): number {
  return isIngestRoute && (code === "GROUP_STOPPED" || code === "GROUP_BLOCKED") ? 503 : ERRORS[code].status;
}

export function serializeError({ code, message, details }: OgawaError): string {
  return JSON.stringify({ code, message, ...details });
}

export function writeErrorResponse(response: ServerResponse, error: OgawaError, isIngestRoute = false): void {
  const status = getErrorStatus(error.code, isIngestRoute);
  const body = serializeError(error);
  if (status in RETRY_AFTER_SECONDS) response.setHeader("retry-after", RETRY_AFTER_SECONDS[status]);
  if (status === 401) response.setHeader("www-authenticate", "Bearer");
  response.writeHead(status, { "content-type": JSON_CONTENT_TYPE, "content-length": Buffer.byteLength(body) });
  response.write(body);
  drainRequestAndEnd(response);
}

/**
 * Discards the rest of the request body, for at most server.requestTimeout, and then ends `response`. Ending it first
 * could close the connection, and a client that is still sending would get a TCP reset instead of the response.
 */
export function drainRequestAndEnd(response: ServerResponse): void {
  finished(response.req.resume(), () => response.end());
}

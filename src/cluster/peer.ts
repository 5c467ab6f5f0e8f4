import { once, setMaxListeners } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { json } from "node:stream/consumers";
import { ignoreError } from "../common/concurrency.ts";
import { type ErrorCode, getErrorMessage, OgawaError } from "../common/errors.ts";

/** Counts the servers that have forwarded a request. */
export const HOP_COUNT_HEADER = "ogawa-hops";

/** A peer that can reach the brokers keeps its lease, even if it is unreachable from this server. */
const CONNECT_TIMEOUT_MS = 3000;

/** An HTTP client for another server of the cluster. */
export class Peer {
  readonly #abortController = new AbortController();

  constructor(
    readonly url: string,
    private readonly token: string | undefined,
  ) {
    setMaxListeners(0, this.#abortController.signal);
  }

  /** Aborts the requests in flight, to which a hung server would never respond. */
  abortRequests(): void {
    this.#abortController.abort();
  }

  /** `path` is sent verbatim, and cannot change the host. */
  createRequest(method: string, path: string, headers: http.OutgoingHttpHeaders): http.ClientRequest {
    const url = new URL(this.url);
    const options = { method, path, headers, signal: this.#abortController.signal, timeout: CONNECT_TIMEOUT_MS };
    const request = (url.protocol === "https:" ? https : http).request(url, options);
    // The timeout applies only to connecting, because a long poll can be idle indefinitely.
    return request.on("error", ignoreError).on("timeout", () => {
      if (request.socket?.connecting) request.destroy(new Error("connection timed out"));
    });
  }

  createUnreachableError(cause: unknown): OgawaError {
    const message = `The group's server, ${this.url}, is unreachable (${getErrorMessage(cause)}). Retry shortly.`;
    return new OgawaError("UNAVAILABLE", message);
  }

  /** Sends a request with this server's token. An error response is rethrown as the peer's `OgawaError`. */
  async requestJson<T>(method: string, path: string, requestBody?: unknown): Promise<{ status: number; body: T }> {
    const headers: http.OutgoingHttpHeaders = { "content-type": "application/json", [HOP_COUNT_HEADER]: 1 };
    if (this.token !== undefined) headers.authorization = `Bearer ${this.token}`;
    const request = this.createRequest(method, path, headers);
    try {
      const [response] = await once(request.end(JSON.stringify(requestBody)), "response");
      const body = await json(response);
      if (response.statusCode < 400) return { status: response.statusCode, body: body as T };
      const { code, message, ...details } = body as { code: ErrorCode; message: string };
      throw new OgawaError(code, message, details);
    } catch (error) {
      throw error instanceof OgawaError ? error : this.createUnreachableError(error);
    }
  }
}

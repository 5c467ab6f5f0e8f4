import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { MAX_TIMEOUT_MS, Mutex } from "../common/concurrency.ts";
import { OgawaError } from "../common/errors.ts";
import type { ServerProperties } from "../config/index.ts";
import { ByteBudget, SMALL_BODY_BYTES } from "./byte-budget.ts";
import type { BodyChunk } from "./page-encoding.ts";

/** The data from which a body is generated. Several responses may share it. */
interface BodySource {
  readonly byteCount: number;
}

/** Writes pages and relations, and bounds the memory of the responses that clients have not yet read. */
export class ResponseWriter {
  readonly budget: ByteBudget;
  readonly #writeTimeoutMs: number;
  readonly #readerCounts = new Map<BodySource, number>();
  /** Limits each turn of the event loop to one chunk, however many bodies are being generated. */
  readonly #generateMutex = new Mutex();

  constructor(properties: ServerProperties) {
    this.budget = new ByteBudget(properties["server.maxBytesInFlight"]);
    this.#writeTimeoutMs = Math.min(properties["server.requestTimeout"], MAX_TIMEOUT_MS);
  }

  /** Writes `chunks` in one system call, without concatenating them. Disconnects a client that stalls. */
  write(response: ServerResponse, headers: Record<string, string>, chunks: readonly BodyChunk[]): void {
    const contentLength = chunks.reduce((sum, chunk) => sum + Buffer.byteLength(chunk), 0);
    if (contentLength > SMALL_BODY_BYTES) this.#reserveUntilSent(response, contentLength);
    response.setTimeout(this.#writeTimeoutMs).writeHead(200, { ...headers, "content-length": contentLength });
    response.cork();
    for (const chunk of chunks) response.write(chunk);
    response.end();
  }

  /** Generates `chunks` only as fast as the client reads them. `source` counts against the budget until the end. */
  async stream(
    response: ServerResponse,
    headers: Record<string, string>,
    chunks: Iterator<BodyChunk, void>,
    source: BodySource,
    signal: AbortSignal,
  ): Promise<void> {
    const firstChunks: BodyChunk[] = [];
    for (let byteCount = 0; Math.max(byteCount, source.byteCount) <= SMALL_BODY_BYTES;) {
      const chunk = chunks.next();
      if (chunk.done) return this.write(response, headers, firstChunks);
      firstChunks.push(chunk.value);
      byteCount += Buffer.byteLength(chunk.value);
    }
    using _reservation = this.#reserveShared(source);
    response.setTimeout(this.#writeTimeoutMs).writeHead(200, headers);
    for (const chunk of firstChunks) response.write(chunk);
    const writeNextChunk = async (): Promise<boolean> => {
      signal.throwIfAborted();
      await yieldToEventLoop();
      const { done, value } = chunks.next();
      if (!done) response.write(value);
      return !done;
    };
    while (response.req.method !== "HEAD" && (await this.#generateMutex.run(writeNextChunk))) {
      if (response.writableNeedDrain) await once(response, "drain", { signal });
    }
    response.end();
  }

  #reserveShared(source: BodySource): Disposable {
    const counts = this.#readerCounts;
    if (!counts.has(source)) {
      this.#assertBudget();
      this.budget.reserve(source.byteCount);
    }
    counts.set(source, (counts.get(source) ?? 0) + 1);
    const release = (): void => {
      const count = (counts.get(source) as number) - 1;
      if (count > 0) return void counts.set(source, count);
      counts.delete(source);
      this.budget.release(source.byteCount);
    };
    return { [Symbol.dispose]: release };
  }

  #assertBudget(): void {
    if (this.budget.isExhausted)
      throw new OgawaError("UNAVAILABLE", "Unread responses exceed server.maxBytesInFlight. Retry shortly.");
  }

  #reserveUntilSent(response: ServerResponse, byteCount: number): void {
    this.#assertBudget();
    const { socket } = response.req;
    if (socket.destroyed) return;
    this.budget.reserve(byteCount);
    const releaseBytes = (): void => {
      this.budget.release(byteCount);
      response.off("finish", releaseBytes);
      socket.off("close", releaseBytes);
    };
    response.on("finish", releaseBytes);
    // A pipelined response that is queued behind another emits no event when the socket closes.
    socket.on("close", releaseBytes);
  }
}

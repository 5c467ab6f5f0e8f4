import type { Logger } from "pino";
import { OgawaError } from "../common/errors.ts";
import { retry } from "../common/retry.ts";

/** Brokers and servers often start together, and the brokers then need several seconds to elect leaders. */
const STARTUP_TIMEOUT_MS = 30_000;
const RETRY_DELAY_MS = 500;

/** Retries a startup `operation` while it throws UNAVAILABLE, until the startup timeout. */
export function retryUntilAvailable<T>(log: Logger, operation: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + STARTUP_TIMEOUT_MS;
  let lastMessage = "";
  return retry(operation, (error) => {
    if (!(error instanceof OgawaError && error.code === "UNAVAILABLE") || performance.now() > deadline) return;
    if (error.message !== lastMessage) log.warn(`Waiting to start: ${error.message}`);
    lastMessage = error.message;
    return RETRY_DELAY_MS;
  });
}

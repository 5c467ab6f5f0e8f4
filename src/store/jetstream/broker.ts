import { type JetStreamClient, type JetStreamManager, jetstreamManager } from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { Semaphore } from "../../common/concurrency.ts";
import { getErrorMessage, OgawaError } from "../../common/errors.ts";

/** NATS closes a connection that has 64 MB of pending data, and it sends replies faster than they are consumed. */
const MAX_CONCURRENT_READS = 32;

export interface BrokerOptions {
  readonly connection: NatsConnection;
  readonly replicas: number;
  readonly log: Logger;
}

/** The JetStream APIs of a connection, with one request timeout. */
export interface BrokerClient extends BrokerOptions {
  readonly publisher: JetStreamClient;
  readonly manager: JetStreamManager;
  readonly timeoutMs: number;
  readonly readSemaphore: Semaphore;
}

export async function createBrokerClient(options: BrokerOptions, timeoutMs: number): Promise<BrokerClient> {
  const manager = await jetstreamManager(options.connection, { timeout: timeoutMs, checkAPI: false });
  const readSemaphore = new Semaphore(MAX_CONCURRENT_READS);
  return { ...options, manager, publisher: manager.jetstream(), timeoutMs, readSemaphore };
}

/** Rethrows a broker failure as UNAVAILABLE, because the remedy is always to retry. */
export function throwUnavailable(cause: unknown): never {
  if (cause instanceof OgawaError) throw cause;
  // The client reports "not enabled" whenever there is no responder, as during a leader election.
  const reason = getErrorMessage(cause).replace("jetstream is not enabled", "no response from JetStream");
  throw new OgawaError("UNAVAILABLE", `NATS is unavailable (${reason}). Retry shortly.`);
}

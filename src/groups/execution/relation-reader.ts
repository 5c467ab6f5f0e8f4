import { setTimeout as sleep } from "node:timers/promises";
import { type Condition, KeyedMutex, Mutex, raceWithSignal, Semaphore } from "../../common/concurrency.ts";
import { OgawaError } from "../../common/errors.ts";
import { foldName } from "../../common/identifiers.ts";
import type { Progress } from "../../persistence/codecs/progress.ts";
import { RunnerExitError } from "../../runner/host/runner-process.ts";
import type { RelationRows } from "../../runner/protocol.ts";
import type { Field, Micros } from "../../types/value.ts";
import { getQuery } from "../definition/group-definition.ts";
import type { GroupControl } from "../group-control.ts";
import type { Replayer } from "./replayer.ts";
import { InstantFailedError, type RunnerSession, type SessionStores } from "./runner-session.ts";
import type { RunnerSupervisor } from "./runner-supervisor.ts";

export const MAX_TEMPORARY_RUNNERS = 2;

/** Shared by all groups, so that readers cannot exhaust the machine's memory. */
const temporaryRunners = new Semaphore(MAX_TEMPORARY_RUNNERS);

/** The rows of a relation at one instant. */
export interface RelationSnapshot {
  readonly fields: readonly Field[];
  /** Undefined before the first instant. */
  readonly time: Micros | undefined;
  /** Serialized `RelationChunk`s. */
  readonly chunks: readonly Uint8Array[];
  readonly byteCount: number;
}

/** The outcome of a read, and the progress and the number of requests when that read began. */
interface CachedRead {
  readonly progress: Progress;
  readonly requestCount: number;
  /** Weak, so that it takes memory only while it has a reader, or until the next garbage collection. */
  readonly outcome: WeakRef<RelationSnapshot | OgawaError>;
}

/**
 * Reads a group's relations. The group's own runner serves a small one. A temporary runner, which writes nothing and
 * which no command waits for, serves a large one or a group that is not running. Concurrent requests share one read.
 */
export class RelationReader {
  readonly #queryMutex = new KeyedMutex();
  readonly #inlineMutex = new Mutex();
  readonly #cachedReads = new Map<string, CachedRead>();
  readonly #closed = new AbortController();
  #requestCount = 0;
  #nextInlineReadMs = 0;

  constructor(
    private readonly stores: SessionStores,
    private readonly control: GroupControl,
    private readonly supervisor: RunnerSupervisor,
    private readonly replayer: Replayer,
    private readonly progressOrStateChanged: Condition,
  ) {}

  /** Rejects with the reason of `requestSignal` as soon as that aborts, and stops the work that only it needs. */
  async read(query: string, requestSignal?: AbortSignal): Promise<RelationSnapshot> {
    this.#getFields(query);
    const name = foldName(query);
    const signal = AbortSignal.any([this.#closed.signal, requestSignal ?? []].flat());
    const requestNumber = ++this.#requestCount;
    const readOrReuse = async (): Promise<RelationSnapshot | OgawaError> => {
      const [progress, requestCount] = [this.stores.progress.latest, this.#requestCount];
      const cached = this.#cachedReads.get(name);
      const reusable = cached?.outcome.deref();
      if (cached && reusable) {
        const isUnchanged = cached.progress === progress && !(reusable instanceof OgawaError);
        if (isUnchanged || cached.requestCount >= requestNumber) return reusable;
      }
      const outcome = await this.#takeSnapshot(name, signal).catch((error) => {
        if (signal.aborted) throw error;
        return toReadError(query, error);
      });
      for (const [key, { outcome }] of this.#cachedReads) if (!outcome.deref()) this.#cachedReads.delete(key);
      this.#cachedReads.set(name, { progress, requestCount, outcome: new WeakRef(outcome) });
      return outcome;
    };
    const outcome = await raceWithSignal(this.#queryMutex.run(name, readOrReuse), signal);
    if (outcome instanceof OgawaError) throw outcome;
    return outcome;
  }

  #getFields(query: string): readonly Field[] {
    const { name, fields } = getQuery(this.control.definition, query);
    if (!this.stores.outputs.getOutputLog(name)) return fields;
    throw new OgawaError("NOT_FOUND", `Query "${name}" is a stream, not a relation. Read its /output.`);
  }

  async #takeSnapshot(query: string, signal: AbortSignal): Promise<RelationSnapshot> {
    const { control, supervisor } = this;
    for (;;) {
      const isReady = (): boolean => !control.isRunning || supervisor.caughtUpSession !== undefined;
      await this.progressOrStateChanged.waitUntil(isReady, signal);
      signal.throwIfAborted();
      if (!isReady()) continue;
      const { definition } = control;
      const fields = this.#getFields(query);
      const session = supervisor.caughtUpSession;
      const replay = async (): Promise<RelationRows | undefined> =>
        control.definition === definition ? this.replayer.readRelation(definition, query, signal) : undefined;
      let rows: RelationRows | undefined;
      try {
        rows = session && (await this.#readInline(session, query, signal));
      } catch (error) {
        if (error instanceof RunnerExitError) continue;
        throw error;
      }
      // A replacement invalidates a replay, which finds the stored output of functions by name.
      rows ??= await temporaryRunners.run(replay).catch((error) => {
        if (control.definition === definition) throw error;
        return undefined;
      });
      if (!rows || control.definition !== definition) continue;
      const { chunks, time } = rows;
      const byteCount = chunks.reduce((sum, { length }) => sum + length, 0);
      return { fields, time: time > -Infinity ? time : undefined, chunks, byteCount };
    }
  }

  /** While the runner has input, reads get at most a quarter of its time. */
  #readInline(session: RunnerSession, query: string, signal: AbortSignal): Promise<RelationRows | undefined> {
    return this.#inlineMutex.run(async () => {
      const delayMs = this.#nextInlineReadMs - performance.now();
      if (delayMs > 1 && session.hasWork) await sleep(delayMs, undefined, { signal });
      const { rows, durationMs } = await session.readRelationInline(query, signal);
      this.#nextInlineReadMs = performance.now() + 3 * durationMs;
      return rows;
    });
  }

  /** Pending reads reject with `reason`. */
  close(reason: OgawaError): void {
    this.#closed.abort(reason);
  }
}

function toReadError(query: string, error: unknown): OgawaError {
  if (error instanceof OgawaError) return error;
  if (!(error instanceof RunnerExitError || error instanceof InstantFailedError)) throw error;
  return new OgawaError("UNAVAILABLE", `Cannot read query "${query}": ${error.message}`);
}

import { Mutex } from "../common/concurrency.ts";
import { OgawaError } from "../common/errors.ts";
import { sleep } from "../common/retry.ts";
import type { ClusterState } from "../persistence/codecs/cluster-state.ts";
import { assignOrphanedGroups, createClusterState, createRandomId } from "./assignment.ts";
import type { ClusterStateStore } from "./cluster-state-store.ts";

export const RENEWAL_INTERVAL_MS = 1000;
/** Measured by the holder, from the start of its last successful renewal. */
const LEASE_DURATION_MS = 4000;
/** Measured by other servers, from when they first observed that renewal. Clocks only need to run at similar rates. */
const EVICTION_TIMEOUT_MS = 5000;
/** A server that has not renewed for this long is assigned no groups. */
const LIVENESS_TIMEOUT_MS = 2500;
/** Calls of `renew` are coalesced for this long, so that a burst of them does not starve other servers' renewals. */
const COALESCE_DELAY_MS = 20;

interface LeaseListener {
  /** Adds changes to `state` before a renewal stores it. */
  beforeRenewal(state: ClusterState): void;
  afterRenewal(): void;
}

/** This server's cluster membership. Each renewal also evicts failed servers, and reassigns their groups. */
export class Lease {
  readonly serverId = createRandomId();
  /** As of the last renewal. While the lease is valid, this server's assignments in it are current. */
  state = createClusterState();
  isReleased = false;
  #renewalCount = 0;
  #lastRenewal = { monotonicMs: -Infinity, wallMs: -Infinity };
  /** By server id: its renewal count, when this server first observed that count, and whether it saw it change. */
  #observations = new Map<string, { renewalCount: number; sinceMs: number; hasRenewed: boolean }>();
  #lastRenewalError: Error | undefined;
  #nextRenewal: Promise<void> | undefined;
  readonly #mutex = new Mutex();

  constructor(
    private readonly stateStore: Pick<ClusterStateStore, "update" | "notifyChange">,
    private readonly url: string,
    private readonly listener: LeaseListener,
    private readonly clocks: Record<"monotonic" | "wall", { now(): number }> = { monotonic: performance, wall: Date },
  ) {}

  /** Uses both clocks, because the monotonic clock stops during a suspend, and the wall clock can be set back. */
  get isValid(): boolean {
    const { monotonicMs, wallMs } = this.#lastRenewal;
    return Math.max(this.clocks.monotonic.now() - monotonicMs, this.clocks.wall.now() - wallMs) < LEASE_DURATION_MS;
  }

  createExpiredError(): OgawaError {
    const cause = this.#lastRenewalError?.message ?? "Retry shortly.";
    return new OgawaError("UNAVAILABLE", `This server's cluster lease has expired. ${cause}`);
  }

  checkValid(): void {
    if (!this.isValid) throw this.createExpiredError();
  }

  /** Returns the ids of the servers that can be assigned groups. */
  getLiveServers({ servers }: ClusterState): string[] {
    return [...servers.keys()].filter((id) => id === this.serverId || this.#getIdleMs(id) < LIVENESS_TIMEOUT_MS);
  }

  hasObservedRenewal(serverId: string): boolean {
    return this.#observations.get(serverId)?.hasRenewed ?? false;
  }

  /** When this resolves, `state` is at least as recent as the call. */
  renew(): Promise<void> {
    this.#nextRenewal ??= sleep(COALESCE_DELAY_MS).then(() =>
      this.#mutex.run(() => {
        this.#nextRenewal = undefined;
        return this.#storeRenewal().catch((error) => {
          this.#lastRenewalError = error;
          throw error;
        });
      }),
    );
    return this.#nextRenewal;
  }

  /** Renews and applies `mutate`, which can run repeatedly. After UNAVAILABLE, the next renewal shows the outcome. */
  updateState(mutate: (state: ClusterState) => void): Promise<void> {
    return this.#mutex.run(() => this.#storeRenewal(mutate));
  }

  /** Leaves the cluster, and reassigns this server's groups, which must be closed. */
  release(): Promise<void> {
    this.isReleased = true;
    return this.updateState(({ servers }) => servers.delete(this.serverId));
  }

  async #storeRenewal(mutate?: (state: ClusterState) => void): Promise<void> {
    const startTime = { monotonicMs: this.clocks.monotonic.now(), wallMs: this.clocks.wall.now() };
    let hasTopologyChanged = false;
    this.state = await this.stateStore.update((state) => {
      const previousTopology = formatTopology(state);
      this.#evictFailedServers(state);
      if (!this.isReleased) state.servers.set(this.serverId, { url: this.url, renewalCount: ++this.#renewalCount });
      this.listener.beforeRenewal(state);
      mutate?.(state);
      assignOrphanedGroups(state, this.getLiveServers(state));
      hasTopologyChanged = formatTopology(state) !== previousTopology;
    });
    this.#lastRenewal = startTime;
    this.#lastRenewalError = undefined;
    if (hasTopologyChanged) this.stateStore.notifyChange();
    this.listener.afterRenewal();
  }

  #evictFailedServers({ servers }: ClusterState): void {
    // If this lease has expired, the brokers may have been unavailable to every server, so all timeouts restart.
    const { isValid } = this;
    const previousObservations = this.#observations;
    this.#observations = new Map();
    for (const [id, { renewalCount }] of servers) {
      const previous = previousObservations.get(id);
      const hasRenewed = previous !== undefined && previous.renewalCount !== renewalCount;
      const current = { renewalCount, sinceMs: this.clocks.monotonic.now(), hasRenewed };
      this.#observations.set(id, previous && !hasRenewed && isValid ? previous : current);
      if (id !== this.serverId && this.#getIdleMs(id) >= EVICTION_TIMEOUT_MS) servers.delete(id);
    }
  }

  #getIdleMs(serverId: string): number {
    return this.clocks.monotonic.now() - (this.#observations.get(serverId)?.sinceMs ?? -Infinity);
  }
}

/** Returns a comparable form of the server ids and group assignments. */
function formatTopology({ servers, groups }: ClusterState): string {
  return JSON.stringify([[...servers.keys()], [...groups].map(([key, { serverId }]) => [key, serverId])]);
}

import { EventEmitter } from "node:events";
import type { Blocked, GroupState } from "../common/api.ts";
import { OgawaError } from "../common/errors.ts";
import type { ControlRecord } from "../persistence/codecs/control.ts";
import { KEYS } from "../persistence/codecs/keys.ts";
import type { GroupCommitter } from "../persistence/group-committer.ts";
import type { Transaction } from "../persistence/transaction.ts";
import type { GroupDefinition } from "./definition/group-definition.ts";
import { describeFailure } from "./group-status.ts";

/** Persists a group's definition and state. Emits `stateChanged` when a transition is durable. */
export class GroupControl extends EventEmitter<{ stateChanged: [] }> {
  constructor(
    private readonly committer: GroupCommitter,
    public definition: GroupDefinition,
    public record: ControlRecord,
  ) {
    super();
  }

  get isRunning(): boolean {
    return this.record.state === "running";
  }

  get blocked(): Blocked | undefined {
    const { state, failure } = this.record;
    return state === "blocked" && failure ? describeFailure(failure, this.definition.plan) : undefined;
  }

  assertRunning(): void {
    this.committer.assertOpen();
    if (this.isRunning) return;
    const { blocked, definition } = this;
    if (!blocked) throw new OgawaError("GROUP_STOPPED", `Group "${definition.name}" is stopped. Start it.`);
    const remedy = "Start it to retry, start it with skip=true, or replace it with corrected code.";
    const message = `Group "${definition.name}" is blocked by ${blocked.code}. ${remedy}`;
    throw new OgawaError("GROUP_BLOCKED", message, { blocked });
  }

  /** The new state becomes visible only when it is durable, and therefore after all output committed before it. */
  async transitionTo(record: ControlRecord): Promise<void> {
    await this.committer.commit((transaction) => transaction.put(KEYS.control, record));
    this.record = record;
    this.emit("stateChanged");
  }

  /** Takes effect immediately, because later requests must be decoded and journaled under `definition`. */
  setDefinition(transaction: Transaction, definition: GroupDefinition, state: GroupState): void {
    this.definition = definition;
    this.record = { state };
    transaction.put(KEYS.definition, definition);
    transaction.put(KEYS.control, this.record);
  }
}

import type { VNode } from "preact";
import type { GroupState } from "../../client/index.ts";

/** `state` is the state of a group, or of a panel that polls. */
export function StateBadge({ state }: { state: GroupState | "live" | "paused" }): VNode {
  return <span class={`badge ${state}`}>{state}</span>;
}

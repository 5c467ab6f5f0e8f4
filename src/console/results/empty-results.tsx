import type { VNode } from "preact";
import type { GroupStatus } from "../../client/index.ts";
import { createHref } from "../router.ts";

/** Shows the likely reason why a query of `group` has no rows, and the next step. */
export function EmptyResults({ group: { name, streams } }: { group: GroupStatus }): VNode {
  if (streams.some((stream) => stream.queued > 0)) {
    return <p class="empty-state">No rows yet. Tuples are queued until the watermark passes them, or until a flush.</p>;
  }
  const emptyStream = streams.find((stream) => stream.accepted === 0)?.name;
  const link = emptyStream && <a href={createHref("groups", name, emptyStream)}>Send tuples to {emptyStream}</a>;
  return <p class="empty-state">No rows yet. {link}</p>;
}

import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { GroupStatus } from "../../client/index.ts";
import { createClient } from "../api-client.ts";
import { StateBadge } from "../components/state-badge.tsx";
import { type ActionResult, useAction } from "../hooks/use-action.ts";
import { createHref, navigateTo } from "../router.ts";

const SUCCESS_VERBS = { start: "Started", stop: "Stopped", flush: "Flushed" };

export function GroupHeader({ group: { name, state, streams, server } }: { group: GroupStatus }): VNode {
  const { isBusy, runAction } = useAction();
  const runCommand = (command: keyof typeof SUCCESS_VERBS): Promise<void> =>
    runAction(async () => {
      await createClient()[command](name);
      return { status: "success", message: `${SUCCESS_VERBS[command]} ${name}.` };
    });
  const isStopped = state === "stopped";
  return (
    <header class="heading">
      <h1>{name}</h1>
      <StateBadge state={state} />
      {server && <span class="hint">on {server}</span>}
      <div class="actions">
        <a class="button" href={createHref("groups", name, ...streams.slice(0, 1).map((stream) => stream.name))}>
          Send tuples
        </a>
        <a class="button" href={createHref("edit", name)}>
          Edit
        </a>
        <button
          type="button"
          title="Evaluate every queued tuple now"
          disabled={state !== "running"}
          aria-busy={isBusy}
          onClick={() => runCommand("flush")}
        >
          Flush
        </button>
        <button type="button" aria-busy={isBusy} onClick={() => runCommand(isStopped ? "start" : "stop")}>
          {isStopped ? "Start" : "Stop"}
        </button>
        <DeleteButton name={name} />
      </div>
    </header>
  );
}

/** Asks for confirmation. It has its own busy state, so that a group can be deleted during a long flush. */
function DeleteButton({ name }: { name: string }): VNode {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const { runAction } = useAction();
  async function deleteGroup(): Promise<ActionResult> {
    await createClient().delete(name);
    navigateTo();
    return { status: "success", message: `Deleted ${name}.` };
  }
  return (
    <>
      <button type="button" onClick={() => dialogRef.current?.showModal()}>
        Delete
      </button>
      <dialog class="card" aria-label={`Delete ${name}?`} ref={dialogRef}>
        <h2>Delete {name}?</h2>
        <p>Its queries, queued tuples and stored results are deleted permanently.</p>
        <form method="dialog" class="actions">
          <button type="submit">Cancel</button>
          <button type="submit" class="primary danger" onClick={() => runAction(deleteGroup)}>
            Delete
          </button>
        </form>
      </dialog>
    </>
  );
}

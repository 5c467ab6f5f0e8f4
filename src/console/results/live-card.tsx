import type { RenderableProps, VNode } from "preact";
import { getErrorMessage } from "../../common/errors.ts";
import { StateBadge } from "../components/state-badge.tsx";
import type { Poll } from "../hooks/use-poll.ts";

/** A card for polled content. Its heading shows the state or the error of `poll`, and has a pause button. */
export function LiveCard(props: RenderableProps<{ title: string; caption: string; poll: Poll<unknown> }>): VNode {
  const { error, isPaused, setPaused } = props.poll;
  return (
    <section class="card">
      <div class="heading">
        <h2>{props.title}</h2>
        <span class="hint">{props.caption}</span>
        {error !== undefined && <span class="warning-text">{getErrorMessage(error)}</span>}
        <div class="actions">
          {error === undefined && <StateBadge state={isPaused ? "paused" : "live"} />}
          <button type="button" onClick={() => setPaused(!isPaused)}>
            {isPaused ? "Resume" : "Pause"}
          </button>
        </div>
      </div>
      {props.children}
    </section>
  );
}

import type { VNode } from "preact";
import type { GroupStatus } from "../../client/index.ts";
import { getToken, storeToken } from "../api-client.ts";
import { createHref } from "../router.ts";
import { formatRate } from "../throughput.ts";
import { Logo } from "./logo.tsx";

export function Sidebar(props: { groups: GroupStatus[]; selectedGroup?: string; onSignOut: () => void }): VNode {
  const signOut = (): void => {
    storeToken("");
    props.onSignOut();
  };
  return (
    <aside class="stack sidebar">
      <Logo />
      <a class="button" href={createHref("new")}>
        New group
      </a>
      <nav class="scrollable" aria-label="Groups">
        {props.groups.map(({ name, state, streams }) => (
          <a key={name} class={state} href={createHref("groups", name)} aria-current={name === props.selectedGroup}>
            <span>{name}</span>
            <small>{state === "running" ? formatRate(name, streams) : state}</small>
          </a>
        ))}
      </nav>
      {getToken() && (
        <footer>
          <button type="button" class="link" onClick={signOut}>
            Sign out
          </button>
        </footer>
      )}
    </aside>
  );
}

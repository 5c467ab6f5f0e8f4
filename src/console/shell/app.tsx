import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { GroupStatus } from "../../client/index.ts";
import { getErrorMessage } from "../../common/errors.ts";
import { findByName } from "../../common/identifiers.ts";
import { createClient, hasErrorCode } from "../api-client.ts";
import { EditPage, GroupEditor } from "../editor/group-editor.tsx";
import { GroupPage } from "../group/group-page.tsx";
import { type ActionResult, ShowResultContext } from "../hooks/use-action.ts";
import { usePoll } from "../hooks/use-poll.ts";
import { recordSample } from "../throughput.ts";
import { OverviewPage } from "./overview-page.tsx";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";
import { Toast } from "./toast.tsx";

/** During a failover a group is listed without streams or queries. Its page and unsaved input must stay mounted. */
function fillUnavailableGroup(group: GroupStatus, previousGroups: readonly GroupStatus[]): GroupStatus {
  const previous = group.state === "unavailable" && findByName(previousGroups, group.name);
  return previous ? { ...group, name: previous.name, streams: previous.streams, queries: previous.queries } : group;
}

async function loadGroups(previousGroups: GroupStatus[] = []): Promise<GroupStatus[]> {
  const groups = (await createClient().list()).map((group) => fillUnavailableGroup(group, previousGroups));
  recordSample(groups, performance.now());
  return groups;
}

function renderPage([page, groupName = "", nodeName]: string[], groups: GroupStatus[]): VNode {
  if (page === "new") return <GroupEditor groups={groups} />;
  if (page !== "groups" && page !== "edit") return <OverviewPage groups={groups} />;
  const group = findByName(groups, groupName);
  if (!group) return <p class="card empty-state">Group "{groupName}" does not exist.</p>;
  if (page === "edit") return <EditPage key={group.name} name={group.name} groups={groups} />;
  return <GroupPage key={group.name} group={group} nodeName={nodeName} />;
}

export function App({ route }: { route: string[] }): VNode {
  const { value: groups, error, refresh } = usePoll(loadGroups);
  const [toast, setToast] = useState<ActionResult>();
  if (hasErrorCode(error, "UNAUTHORIZED", "FORBIDDEN")) return <SignIn error={error} onSignIn={refresh} />;

  const showResult = async (result: ActionResult | undefined): Promise<void> => {
    if (result?.status !== "pending") await refresh();
    setToast(result);
  };
  return (
    <ShowResultContext.Provider value={showResult}>
      <div class="app-shell">
        <Sidebar groups={groups ?? []} selectedGroup={route[1]} onSignOut={refresh} />
        <main class="stack">
          {error !== undefined && (
            <p class="notice error" role="alert">
              {getErrorMessage(error)} Retrying.
            </p>
          )}
          {groups && renderPage(route, groups)}
        </main>
      </div>
      <Toast result={toast} onClose={() => setToast(undefined)} />
    </ShowResultContext.Provider>
  );
}

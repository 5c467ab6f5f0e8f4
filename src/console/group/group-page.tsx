import type { VNode } from "preact";
import type { GroupStatus } from "../../client/index.ts";
import { findByName } from "../../common/identifiers.ts";
import { Warnings } from "../components/warnings.tsx";
import { OutputPanel, RetainedPanel, SetAsidePanel } from "../results/log-panels.tsx";
import { RelationPanel } from "../results/relation-panel.tsx";
import { createHref } from "../router.ts";
import { BlockedNotice } from "./blocked-notice.tsx";
import { DataflowGraph } from "./dataflow-graph.tsx";
import { GroupHeader } from "./group-header.tsx";
import { SendForm } from "./send-form.tsx";
import { StreamsTable } from "./streams-table.tsx";

/** `nodeName` is the stream or query whose panel is shown. The default is the last query. */
export function GroupPage({ group, nodeName = "" }: { group: GroupStatus; nodeName?: string }): VNode {
  const { streams, queries, blocked, waitingFor, retained = [] } = group;
  const selectedName = (findByName([...streams, ...queries, ...retained], nodeName) ?? queries.at(-1) ?? streams.at(0))
    ?.name;
  const stream = streams.find(({ name }) => name === selectedName);
  const query = queries.find(({ name }) => name === selectedName);
  const retainedLog = findByName(retained, selectedName ?? "");
  return (
    <>
      <GroupHeader group={group} />
      {blocked && <BlockedNotice groupName={group.name} blocked={blocked} />}
      {waitingFor.length > 0 && (
        <p class="notice warning">
          <span>
            Queued tuples are waiting for the watermark of <strong>{waitingFor.join(", ")}</strong>. Send tuples or a
            heartbeat to advance it, or flush the group.
          </span>
        </p>
      )}
      <Warnings warnings={group.warnings} />
      <DataflowGraph group={group} selectedName={selectedName} />
      {retained.length > 0 && (
        <p class="hint">
          Rows retained from earlier definitions:
          {retained.map(({ name }, i) => [
            i > 0 ? ", " : " ",
            <a href={createHref("groups", group.name, name)}>{name}</a>,
          ])}
        </p>
      )}
      <div class="stack" key={selectedName}>
        {query?.kind === "stream" && <OutputPanel group={group} query={query} />}
        {query?.kind === "relation" && <RelationPanel group={group} query={query} />}
        {stream && <SendForm groupName={group.name} stream={stream} />}
        {stream && <SetAsidePanel groupName={group.name} stream={stream} />}
        {retainedLog && <RetainedPanel groupName={group.name} log={retainedLog} />}
      </div>
      <StreamsTable group={group} />
    </>
  );
}

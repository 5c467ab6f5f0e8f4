import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { GroupStatus } from "../../client/index.ts";
import { formatCount } from "../../common/format-count.ts";
import { StateBadge } from "../components/state-badge.tsx";
import { Table, type TableColumn } from "../components/table.tsx";
import { createHref } from "../router.ts";
import { formatRate } from "../throughput.ts";

const COLUMNS: TableColumn<GroupStatus>[] = [
  { title: "Group", kind: "header", render: ({ name }) => <a href={createHref("groups", name)}>{name}</a> },
  { title: "State", render: renderState },
  { title: "Tuples in", kind: "numeric", render: (group) => formatRate(group.name, group.streams) },
  { title: "Rows out", kind: "numeric", render: (group) => formatRate(group.name, group.queries) },
  { title: "Accepted", kind: "numeric", render: (group) => formatTotal(group, "accepted") },
  { title: "Queued", kind: "numeric", render: (group) => formatTotal(group, "queued") },
  { title: "Set aside", kind: "numeric", render: (group) => formatTotal(group, "setAside") },
];

function renderState({ state, blocked, waitingFor }: GroupStatus): VNode {
  const detail = blocked?.code ?? (waitingFor.length > 0 ? `waiting for ${waitingFor.join(", ")}` : "");
  return (
    <>
      <StateBadge state={state} /> <span class="hint">{detail}</span>
    </>
  );
}

function formatTotal({ streams }: GroupStatus, counter: "accepted" | "queued" | "setAside"): string {
  return formatCount(streams.reduce((sum, stream) => sum + stream[counter], 0));
}

export function OverviewPage({ groups }: { groups: GroupStatus[] }): VNode {
  // Without groups, the only useful page is the one that creates a group.
  useEffect(() => {
    if (groups.length === 0) location.replace(createHref("new"));
  }, [groups.length]);
  return (
    <>
      <h1>Query groups</h1>
      <Table label="Query groups" class="card" columns={COLUMNS} rows={groups} />
    </>
  );
}

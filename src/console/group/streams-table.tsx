import type { VNode } from "preact";
import type { GroupStatus, StreamStatus } from "../../client/index.ts";
import { formatCount } from "../../common/format-count.ts";
import { Table, type TableColumn } from "../components/table.tsx";
import { createHref } from "../router.ts";
import { formatRate } from "../throughput.ts";

export function StreamsTable({ group }: { group: GroupStatus }): VNode {
  const renderLink = ({ name }: StreamStatus): VNode => <a href={createHref("groups", group.name, name)}>{name}</a>;
  const renderWarningCount = (count: number): VNode | string =>
    count > 0 ? <span class="warning-text">{formatCount(count)}</span> : "0";
  const columns: TableColumn<StreamStatus>[] = [
    { title: "Stream", kind: "header", render: renderLink },
    { title: "Timestamp", render: (stream) => stream.timestampPosition ?? <span class="hint">processing time</span> },
    { title: "Watermark", render: (stream) => stream.watermark ?? <span class="hint">none yet</span> },
    { title: "Delay", kind: "numeric", render: (stream) => `${stream.delayMs / 1000} s` },
    { title: "Rate", kind: "numeric", render: (stream) => formatRate(group.name, [stream]) },
    { title: "Accepted", kind: "numeric", render: (stream) => formatCount(stream.accepted) },
    { title: "Queued", kind: "numeric", render: (stream) => formatCount(stream.queued) },
    { title: "Late", kind: "numeric", render: (stream) => formatCount(stream.late) },
    { title: "Set aside", kind: "numeric", render: (stream) => renderWarningCount(stream.setAside) },
  ];
  return <Table label="Streams" class="card" columns={columns} rows={group.streams} />;
}

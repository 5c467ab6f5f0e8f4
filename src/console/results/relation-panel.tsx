import type { VNode } from "preact";
import type { GroupStatus, QueryStatus, Relation, Row } from "../../client/index.ts";
import { pluralize } from "../../common/format-count.ts";
import { createClient } from "../api-client.ts";
import { usePoll } from "../hooks/use-poll.ts";
import { Chart } from "./chart.tsx";
import { EmptyResults } from "./empty-results.tsx";
import { LiveCard } from "./live-card.tsx";
import { getMaxBufferedRows } from "./log-tail.ts";
import { getMaxTableRows, RowsTable } from "./rows-table.tsx";

/** A relation can only be read in full, so polling pauses after each read of a relation with more rows than this. */
const MAX_POLLED_ROWS = 20_000;
/** Before the first read only `stateRows` is known. Above this limit, the panel starts paused. */
const MAX_POLLED_STATE_ROWS = 200_000;

interface RelationView extends Relation {
  totalRowCount: number;
  /** The rows of each read since the panel opened, with their `_time`. The server stores no history of a relation. */
  history: Row[];
  /** The serialized group status at the time of the read. Undefined if the group was running. */
  cacheKey?: string;
}

function createView({ columns, rows: allRows, time }: Relation, previousHistory: Row[] = []): RelationView {
  const rows = allRows.slice(0, getMaxTableRows(columns));
  const olderRows = previousHistory.filter((row) => row._time !== time);
  const history = [...olderRows, ...rows.map((row) => ({ ...row, _time: time }))].slice(-getMaxBufferedRows(columns));
  return { columns, rows, time, totalRowCount: allRows.length, history };
}

function formatCaption({ rows, totalRowCount, time }: RelationView): string {
  const prefix = totalRowCount > rows.length ? `the first ${rows.length} of ` : "";
  return `${prefix}${pluralize(totalRowCount, "row")}${time ? ` at ${time}` : ""}`;
}

export function RelationPanel({ group, query }: { group: GroupStatus; query: QueryStatus }): VNode {
  const poll = usePoll(loadView, query.stateRows > MAX_POLLED_STATE_ROWS);
  async function loadView(previous: RelationView | undefined): Promise<RelationView> {
    // A read of a group that is not running can make the server replay it, although its rows cannot have changed.
    const cacheKey = group.state === "running" ? undefined : JSON.stringify(group);
    if (cacheKey && previous?.cacheKey === cacheKey) return previous;
    const relation = await createClient().relation(group.name, query.name);
    if (relation.rows.length > MAX_POLLED_ROWS) poll.setPaused(true);
    return { ...createView(relation, previous?.history), cacheKey };
  }
  const view = poll.value;
  return (
    <LiveCard title={query.name} caption={view ? formatCaption(view) : ""} poll={poll}>
      {!view && poll.isPaused && <p class="empty-state">This relation may be large. Choose Resume to load it.</p>}
      {view?.totalRowCount === 0 && <EmptyResults group={group} />}
      {view && view.totalRowCount > 0 && <Chart columns={view.columns} rows={view.history} />}
      {view && view.totalRowCount > 0 && <RowsTable label="Rows" columns={view.columns} rows={view.rows} />}
    </LiveCard>
  );
}

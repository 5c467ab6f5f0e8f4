import type { VNode } from "preact";
import type { CheckReply, ColumnInfo } from "../../client/index.ts";

function renderSection(node: { name: string; columns: ColumnInfo[]; plan?: string }, caption: string): VNode {
  return (
    <section key={node.name} class="stack">
      <h3>
        {node.name} <small>{caption}</small>
      </h3>
      <ul>
        {node.columns.map(({ name, type }) => (
          <li key={name}>
            {name} <small>{type}</small>
          </li>
        ))}
      </ul>
      {node.plan && <pre class="scrollable">{node.plan}</pre>}
    </section>
  );
}

/** Lists the streams and queries of a valid query file, with their columns and plans. */
export function Outline({ reply: { streams, queries } }: { reply: CheckReply }): VNode {
  const describeTime = (column?: string): string => (column ? `event time in ${column}` : "processing time");
  return (
    <section class="card outline" aria-label="Columns and plans">
      {streams.map((stream) => renderSection(stream, `stream, ${describeTime(stream.timestampPosition)}`))}
      {queries.map((query) => renderSection(query, `${query.kind} query`))}
    </section>
  );
}

import type { VNode } from "preact";
import type { GroupStatus } from "../../client/index.ts";
import { formatCount, pluralize } from "../../common/format-count.ts";
import { createHref } from "../router.ts";
import { formatRate, getRate } from "../throughput.ts";
import { computeLayout, type GridCell } from "./graph-layout.ts";

const NODE_SIZE = { width: 200, height: 72 };
const GAP = { x: 48, y: 14 };

interface GraphNode {
  name: string;
  inputs: string[];
  kind: "stream" | "query" | "relation" | "function";
  function?: string;
  countLabel: string;
  /** `lagging` marks a stream whose watermark delays the queued tuples of other streams. */
  status?: "blocked" | "lagging";
}

function createNodes({ streams, queries, blocked, waitingFor }: GroupStatus): GraphNode[] {
  const streamNodes = streams.map(({ name, accepted, queued }): GraphNode => {
    const countLabel = queued > 0 ? `${formatCount(queued)} queued` : pluralize(accepted, "tuple");
    return { name, inputs: [], kind: "stream", countLabel, status: waitingFor.includes(name) ? "lagging" : undefined };
  });
  const queryNodes = queries.map((query): GraphNode => {
    const isRelation = query.kind === "relation";
    const kind = query.function ? "function" : isRelation ? "relation" : "query";
    const countLabel = isRelation ? `${pluralize(query.stateRows, "row")} of state` : pluralize(query.lastSeq, "row");
    return { ...query, kind, countLabel, status: blocked?.query === query.name ? "blocked" : undefined };
  });
  return [...streamNodes, ...queryNodes];
}

/** The top left corner of a node, in pixels. */
type Position = { x: number; y: number };

/** An edge curves to its target's row in the first gap, and then runs straight through the cells reserved for it. */
function createEdgePath(source: Position, target: Position): string {
  const x = source.x + NODE_SIZE.width;
  const [startY, endY] = [source.y + NODE_SIZE.height / 2, target.y + NODE_SIZE.height / 2];
  const curve = `C${x + GAP.x / 2} ${startY} ${x + GAP.x / 3} ${endY} ${x + GAP.x - 8} ${endY}`;
  return `M${x} ${startY}${curve}H${target.x - 2}m-5 -4l5 4l-5 4`;
}

/** Draws a group's streams, queries and functions. Each node links to its panel. */
export function DataflowGraph({ group, selectedName }: { group: GroupStatus; selectedName?: string }): VNode {
  const nodes = createNodes(group);
  const layout = computeLayout(nodes);
  const getPosition = (name: string): Position => {
    const { column, row } = layout.get(name) as GridCell;
    return { x: column * (NODE_SIZE.width + GAP.x), y: row * (NODE_SIZE.height + GAP.y) };
  };
  const width = Math.max(0, ...nodes.map(({ name }) => getPosition(name).x + NODE_SIZE.width));
  const height = Math.max(0, ...nodes.map(({ name }) => getPosition(name).y + NODE_SIZE.height));

  return (
    <nav class="card scrollable padded dataflow-graph" aria-label="Streams and queries">
      <div>
        <svg width={width} height={height} aria-hidden="true">
          {nodes.map(({ name, inputs }) =>
            inputs.map((input) => <path key={input} d={createEdgePath(getPosition(input), getPosition(name))} />),
          )}
        </svg>
        {nodes.map((node) => {
          const { x, y } = getPosition(node.name);
          const isActive = getRate(group.name, [node]) > 0;
          return (
            <a
              key={node.name}
              class="card graph-node"
              style={{ left: `${x}px`, top: `${y}px`, width: `${NODE_SIZE.width}px`, height: `${NODE_SIZE.height}px` }}
              href={createHref("groups", group.name, node.name)}
              title={node.inputs.length > 0 ? `${node.name} reads ${node.inputs.join(", ")}` : node.name}
              aria-current={node.name === selectedName}
            >
              <small>
                <span class={node.kind}>{node.function ? `ƒ ${node.function}` : node.kind}</span>
                {node.status && <span class={`node-status ${node.status}`}>{node.status}</span>}
              </small>
              <strong>{node.name}</strong>
              <small>
                <span>{node.countLabel}</span>
                {isActive && <span class="node-status running">{formatRate(group.name, [node])}</span>}
              </small>
            </a>
          );
        })}
      </div>
    </nav>
  );
}

// Computes tuples or rows per second from the counters in successive group statuses.
import type { GroupStatus } from "../client/index.ts";

/** Rates are averaged over this window, so that a sender that posts a batch every few seconds shows a steady rate. */
const WINDOW_MS = 5000;
const COMPACT_FORMAT = new Intl.NumberFormat("en", { notation: "compact" });

/** The samples within the window, oldest first. Counters are keyed by `group/stream` or `group/query`. */
let samples: { timeMs: number; counters: Map<string, number> }[] = [];

export function recordSample(groups: readonly GroupStatus[], timeMs: number): void {
  const counters = new Map<string, number>();
  for (const group of groups) {
    for (const stream of group.streams) counters.set(`${group.name}/${stream.name}`, stream.accepted);
    for (const query of group.queries) counters.set(`${group.name}/${query.name}`, query.lastSeq);
  }
  samples = [...samples.filter((sample) => timeMs - sample.timeMs <= WINDOW_MS), { timeMs, counters }];
}

/** Returns the total rate of `nodes`, which are streams or queries of the group `groupName`. */
export function getRate(groupName: string, nodes: readonly { name: string }[]): number {
  return nodes.reduce((sum, node) => sum + getCounterRate(`${groupName}/${node.name}`), 0);
}

export function formatRate(groupName: string, nodes: readonly { name: string }[]): string {
  return `${COMPACT_FORMAT.format(getRate(groupName, nodes))}/s`;
}

function getCounterRate(key: string): number {
  const [first, ...laterSamples] = samples.filter((sample) => sample.counters.has(key));
  const last = laterSamples.at(-1);
  if (!last) return 0;
  const increase = (last.counters.get(key) ?? 0) - (first.counters.get(key) ?? 0);
  return (Math.max(0, increase) * 1000) / (last.timeMs - first.timeMs);
}

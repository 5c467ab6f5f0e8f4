// Decides when an RSTREAM outputs. Without a period, that follows from the windows that its relation depends on.
import { CqlError } from "../cql-error.ts";
import { formatPeriod } from "../duration.ts";
import type { LogicalSelect, LogicalSource, Period, RStreamSpec } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import type { Catalog } from "./catalog.ts";
import { bindPeriod } from "./periods.ts";

const DEFAULT_PERIOD: Period = { count: 1e6, unit: "MICROSECOND" };

/** Describes the windows that a relation reads, also through other relations. */
export interface WindowSummary {
  readonly streams: readonly string[];
  /** Without duplicates. */
  readonly slides: readonly Period[];
  readonly hasNow: boolean;
  /** Whether every SELECT has input rows only while a NOW window has tuples. */
  readonly requiresNow: boolean;
}

export function summarizeWindows(selects: readonly LogicalSelect[], catalog: Catalog): WindowSummary {
  const summarizeSource = ({ name, window }: LogicalSource): WindowSummary => {
    const slides = window?.kind === "range" && window.slide ? [window.slide] : [];
    const hasNow = window?.kind === "now";
    return catalog.windowSummaries.get(name) ?? { streams: [name], slides, hasNow, requiresNow: hasNow };
  };
  const summaries = selects.flatMap(({ sources }) => sources.map(summarizeSource));
  const slides = summaries.flatMap((summary) => summary.slides);
  return {
    streams: [...new Set(summaries.flatMap(({ streams }) => streams))],
    slides: [...new Map(slides.map((slide) => [formatPeriod(slide), slide])).values()],
    hasNow: summaries.some(({ hasNow }) => hasNow),
    requiresNow: selects.every(({ sources }) =>
      sources.some((source) => source.joinType === "inner" && summarizeSource(source).requiresNow),
    ),
  };
}

export function bindRStream(node: ast.RelationToStream, windows: WindowSummary, catalog: Catalog): RStreamSpec {
  const kind = "rstream";
  if (node.period) return { kind, period: bindPeriod(node.period, "RSTREAM", catalog.timeZone), triggers: [] };
  const { streams, slides, hasNow, requiresNow } = windows;
  if (requiresNow) return { kind, triggers: streams };
  if (slides.length > 1) {
    const [first, second] = slides.map(formatPeriod);
    const message = `The windows slide by ${first} and by ${second}. Specify a period: RSTREAM[${first}].`;
    throw new CqlError(node.offset, message);
  }
  if (hasNow) return { kind, period: slides[0], triggers: streams };
  return { kind, period: slides[0] ?? DEFAULT_PERIOD, triggers: [] };
}

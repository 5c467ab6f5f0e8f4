// The reference semantics of windows, defined over the complete history of a stream.
import { isSameValue } from "../../../src/collections/cells.ts";
import type { WindowSpec } from "../../../src/cql/logical-plan.ts";
import type { Row } from "./harness.ts";

/** Compared by identity, since several instants can have the same time. */
export interface Instant {
  readonly time: number;
}

export interface Tuple {
  /** Its own time. It is late if that is before the time of `instant`, in which it arrived. */
  readonly time: number;
  readonly instant: Instant;
  readonly row: Row;
}

/** Returns the tuples in `window` at the instant `now`, by own time and then arrival. `history` is in arrival order. */
export function getWindowTuples(window: WindowSpec, history: readonly Tuple[], now: Instant): Tuple[] {
  return history
    .toSorted((a, b) => a.time - b.time)
    .filter(({ time, instant, row }, i, sorted) => {
      if (window.kind === "unbounded") return true;
      if (window.kind === "now") return instant === now;
      if (window.kind === "rows") {
        const isSamePartition = (other: Tuple) =>
          window.partitionColumns.every((k) => isSameValue(other.row[k], row[k]));
        return sorted.slice(i + 1).filter(isSamePartition).length < window.rowCount;
      }
      if (!window.slide) return now.time < time + window.range.count;
      const boundary = Math.floor(now.time / window.slide.count) * window.slide.count;
      return boundary - window.range.count <= time && time < boundary && instant.time < boundary;
    });
}

/** Returns the indexes, among the tuples that arrived at `now`, of those that `window` could not take in full. */
export function findOmittedRows(window: WindowSpec, history: readonly Tuple[], now: Instant): number[] {
  const arrivals = history.filter(({ instant }) => instant === now);
  const isOmitted = (tuple: Tuple) => {
    if (window.kind === "range" && window.slide) {
      const firstWindowEnd = (Math.floor(tuple.time / window.slide.count) + 1) * window.slide.count;
      return firstWindowEnd - window.range.count <= tuple.time && firstWindowEnd <= now.time;
    }
    const isContained = (tuples: readonly Tuple[]) => getWindowTuples(window, tuples, now).includes(tuple);
    return !isContained(history) && (window.kind === "range" || isContained(arrivals));
  };
  return arrivals.flatMap((tuple, row) => (isOmitted(tuple) ? row : []));
}

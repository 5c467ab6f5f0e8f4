import { createIndexes } from "../../collections/cells.ts";
import { RowBuffer } from "../../columnar/row-buffer.ts";
import { QUERIES_FIELD, REASON_FIELD } from "../../persistence/output-catalog.ts";
import type { QueryInput } from "../executors/query-executor.ts";
import { OutputCollector } from "./output-collector.ts";
import type { QueryNode } from "./query-node.ts";
import type { ReorderBuffer } from "./reorder-buffer.ts";

/** The late tuples of one stream that some query omitted. */
interface OmittedTuples {
  readonly buffer: ReorderBuffer;
  readonly collector: OutputCollector;
  /** By row of the current instant: the names of those queries. */
  readonly queriesByRow: Map<number, Set<string>>;
  count: number;
}

/** Traces the rows that queries omit as late back to the streams' tuples, and collects those for the set-aside logs. */
export class LateTupleCollector {
  readonly streams: readonly OmittedTuples[];
  readonly #streamsByInput: Map<QueryInput, OmittedTuples>;
  readonly #nodesByInput: Map<QueryInput, QueryNode>;
  #hasOmittedRows = false;

  constructor(buffers: readonly ReorderBuffer[], nodes: readonly QueryNode[]) {
    this.streams = buffers.map((buffer) => {
      const collector = new OutputCollector([...buffer.stream.fields, REASON_FIELD, QUERIES_FIELD]);
      return { buffer, collector, queriesByRow: new Map(), count: 0 };
    });
    this.#streamsByInput = new Map(this.streams.map((omitted) => [omitted.buffer.stream, omitted]));
    this.#nodesByInput = new Map(nodes.map((node) => [node.executor, node]));
  }

  /** Call this after `node` was stepped with late input. */
  addOmittedTuples({ executor, plan }: QueryNode): void {
    const pending = [...(executor.getOmittedRows?.() ?? [])];
    const untraceableNodes = new Set<QueryNode>();
    for (const { input, rows } of pending) {
      if (rows.length === 0) continue;
      const node = this.#nodesByInput.get(input);
      const tracedRows = node?.executor.traceRows?.(rows);
      if (tracedRows) pending.push(...tracedRows);
      else if (!node) this.#addStreamRows(input, rows, plan.name);
      else if (!untraceableNodes.has(node)) {
        untraceableNodes.add(node);
        for (const other of node.inputs) pending.push({ input: other, rows: createIndexes(other.output.rowCount) });
      }
    }
  }

  #addStreamRows(input: QueryInput, rows: readonly number[], query: string): void {
    const { queriesByRow } = this.#streamsByInput.get(input) as OmittedTuples;
    for (const row of rows) queriesByRow.getOrInsertComputed(row, () => new Set()).add(query);
    this.#hasOmittedRows = true;
  }

  /** A replay only counts the tuples, which are already stored. */
  completeInstant(isReplaying: boolean): void {
    if (!this.#hasOmittedRows) return;
    this.#hasOmittedRows = false;
    for (const omitted of this.streams) {
      const { buffer, collector, queriesByRow } = omitted;
      omitted.count += queriesByRow.size;
      if (queriesByRow.size > 0 && !isReplaying) {
        const rows = new RowBuffer(buffer.stream.fields.length + 2);
        for (const [row, tuple] of buffer.getEmittedTuples().entries()) {
          const queries = queriesByRow.get(row);
          if (queries) rows.copyRow([...tuple, "late", JSON.stringify([...queries])], 0, 1);
        }
        collector.addRows(buffer.stream.outputTime, rows);
      }
      queriesByRow.clear();
    }
  }
}

// The saved state of a SELECT query. It contains only what the query text defines, so that a release with a different
// planner can read it. Joins, rankings and other derived state are rebuilt from it.
//
// Each stateful operator saves one sequence of values (see Value), split at arbitrary points into chunks. Each stream
// in a FROM clause has one such sequence, in one of two forms:
// - "tuples": their count, then each tuple's own time and values. Tuples of equal time are in arrival order, as are all
//   those of a window without partitions. The columns are those that the query uses, ordered by case-folded name.
//   Tuples that can never pass the query's conditions or its LIMIT may be omitted. With SLIDE, a second such list has
//   the tuples that enter the relation at the next boundary. Version 1 has a single list, oldest first.
// - "groups", for a grouped or DISTINCT SELECT whose only source is UNBOUNDED or tumbling: their count, then each
//   group's keys, its row count, and the saved form of each aggregate except COUNT(*). For a tumbling window these are
//   the open window's groups, followed by its end time, the closed window's row count, and each row's keys and results.
//   In version 1, FIRST and LAST have no time after their value.
import type { OperatorId, StateSchema } from "../../planner/physical-plan.ts";
import { getWindowId } from "../../planner/windows.ts";
import type { Codec } from "./codec.ts";

export interface OperatorStateChunk {
  readonly operatorId: OperatorId;
  readonly schema: StateSchema;
  /** A MessagePack array. It is encoded separately, so that a restore decodes one chunk's values at a time. */
  readonly values: Uint8Array;
}

/** `source` is the source's number for a window, and the id for any other operator. Version 1 is omitted. */
type StoredChunk = [{ source: number | string; form: string; names: readonly string[]; version?: number }, Uint8Array];

export const operatorStateChunkCodec: Codec<OperatorStateChunk> = {
  encode({ operatorId, schema: { form, names, version }, values }): StoredChunk {
    const sourceNumber = Number(operatorId.split(":")[1]);
    const source = operatorId === getWindowId(sourceNumber) ? sourceNumber : operatorId;
    return [{ source, form, names, ...(version > 1 && { version }) }, values];
  },
  decode(stored): OperatorStateChunk {
    const [{ source, form, names, version = 1 }, values] = stored as StoredChunk;
    const operatorId = typeof source === "number" ? getWindowId(source) : source;
    return { operatorId, schema: { form, names, version }, values };
  },
};

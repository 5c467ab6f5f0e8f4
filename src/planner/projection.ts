import type { Expression } from "../expressions/expression.ts";

/**
 * The output columns of a node. Consecutive copied columns are stored as one range, from `start` up to but excluding
 * `end`. Otherwise a chain of joins would make the plan's size the product of its sources and its columns.
 */
export type Projection = readonly (Expression | { readonly kind: "range"; readonly start: number; end: number })[];

/** Refers to a column that is only copied, so the type is a placeholder. */
export function createColumnReference(index: number): Expression {
  return { kind: "column", index, type: { name: "BIGINT" }, nullable: true };
}

/** A number in `outputs` is the position of a copied column, and is much cheaper than a column reference. */
export function createProjection(outputs: readonly (number | Expression)[]): Projection {
  const items: Projection[number][] = [];
  for (const output of outputs) {
    const item = typeof output !== "number" && output.kind === "column" ? output.index : output;
    const last = items.at(-1);
    if (typeof item !== "number") items.push(item);
    else if (last?.kind === "range" && last.end === item) last.end++;
    else items.push({ kind: "range", start: item, end: item + 1 });
  }
  return items;
}

/** Returns one expression for each output column. */
export function expandProjection(projection: Projection): Expression[] {
  return projection.flatMap((item) =>
    item.kind === "range"
      ? Array.from({ length: item.end - item.start }, (_, i) => createColumnReference(item.start + i))
      : item,
  );
}

/** Returns the first output position of each of the input `columns`, or undefined if one is not copied. */
export function findCopiedColumns(projection: Projection, columns: readonly number[]): number[] | undefined {
  const copied = expandProjection(projection).map((item) => (item.kind === "column" ? item.index : undefined));
  const positions = Map.groupBy(copied.keys(), (position) => copied[position]);
  const result = columns.map((column) => positions.get(column)?.[0] ?? -1);
  return result.includes(-1) ? undefined : result;
}

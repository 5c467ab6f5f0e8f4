import type { GroupSettings } from "../../config/index.ts";
import type {
  LogicalPlan,
  LogicalQuery,
  LogicalRelation,
  LogicalSource,
  LogicalStream,
} from "../../cql/logical-plan.ts";
import { CliError } from "../errors.ts";

/**
 * Returns an error for each stream whose arrival times would determine a time window of `printedQuery`, or of a query
 * that it reads. The rows of a file all arrive at once, so such a window would depend on the speed of reading.
 */
export function findWindowsWithoutEventTime(
  { streams, queries }: LogicalPlan,
  settings: GroupSettings,
  printedQuery: LogicalQuery,
): Map<LogicalStream, CliError> {
  // For each stream and query: its own name, and those of all that it reads, directly or indirectly.
  const lineages = new Map(streams.map(({ name }) => [name, new Set([name])]));
  for (const { name, inputs } of queries) {
    lineages.set(name, new Set([name, ...inputs.flatMap((input) => [...(lineages.get(input) ?? [])])]));
  }
  const errors = new Map<LogicalStream, CliError>();
  for (const query of queries) {
    if (query.kind !== "select" || !lineages.get(printedQuery.name)?.has(query.name)) continue;
    const windowedNames = getSources(query.relation).flatMap(({ name, window }) =>
      window?.kind === "range" ? name : [],
    );
    const isPeriodic = query.toStream?.kind === "rstream" && query.toStream.period !== undefined;
    for (const name of isPeriodic ? [...windowedNames, query.name] : windowedNames) {
      const inputStreams = streams.filter((stream) => lineages.get(name)?.has(stream.name));
      if (inputStreams.some((stream) => settings.streams[streams.indexOf(stream)].timeColumn !== undefined)) continue;
      const construct = name === query.name ? "an RSTREAM period" : "a time window";
      for (const stream of inputStreams) errors.getOrInsert(stream, createError(query, construct, stream));
    }
  }
  return errors;
}

function getSources(relation: LogicalRelation): readonly LogicalSource[] {
  return relation.kind === "select" ? relation.sources : [relation.left, relation.right].flatMap(getSources);
}

function createError(query: LogicalQuery, construct: string, { name, fields }: LogicalStream): CliError {
  const hasTimestamp = fields.some(({ type }) => type.name === "TIMESTAMP");
  const cause = hasTimestamp ? "stream.timestampMode is Server" : "it declares no TIMESTAMP column";
  const remedy = hasTimestamp
    ? `Pass --set stream.${name}.timestampMode=DataSource`
    : `Declare the file's time column as TIMESTAMP in REGISTER STREAM ${name}`;
  const message =
    `Query ${query.name} has ${construct} over the stream ${name}, which has no time column: ${cause}. ` +
    "The result would depend on when the file is read.";
  const hint = `${remedy}, or use a ROWS or UNBOUNDED window, without RSTREAM.`;
  return new CliError("INVALID_QUERY", message, { query: query.name, stream: name }, hint);
}

import { type ApiError, Client, type RowSource } from "../../client/index.ts";
import { SEQ_COLUMN, SET_ASIDE_COLUMNS, TIME_COLUMN } from "../../client/result-columns.ts";
import { findByName } from "../../common/identifiers.ts";
import { createRetryLogger, formatBlockingError } from "../errors.ts";
import { type PrintOptions, RowPrinter } from "../output/row-printer.ts";
import { printDiagnostic } from "../output/terminal.ts";
import { getByName, selectQuery } from "../query-file.ts";
import type { RemoteOptions } from "./groups.ts";

interface TailOptions extends RemoteOptions, PrintOptions {
  lines: number;
  all?: boolean;
  after?: number;
  follow: boolean;
  setAside?: string;
}

export async function tailRows(group: string, queryName: string | undefined, options: TailOptions): Promise<void> {
  const { follow } = options;
  const client = new Client(options);
  const printer = new RowPrinter(options);
  const { streams, queries, blocked, retained = [] } = await client.status(group);
  if (blocked) printDiagnostic(formatBlockingError(blocked));

  async function printLog(source: RowSource, lastSeq: number): Promise<void> {
    const after = options.all ? undefined : (options.after ?? (await resolveCursor(source, lastSeq - options.lines)));
    const retryOptions = follow ? { onRetry: createRetryLogger() } : { retryFor: 60_000 };
    const extraColumns = typeof source === "string" ? [] : SET_ASIDE_COLUMNS;
    for await (const { columns, rows } of client.pages(group, source, { after, follow, ...retryOptions })) {
      await printer.printRows([SEQ_COLUMN, TIME_COLUMN, ...columns, ...extraColumns], rows);
    }
  }

  /** Returns `after`, or undefined, which selects the oldest retained row, if the rows at `after` have expired. */
  async function resolveCursor(source: RowSource, after: number): Promise<number | undefined> {
    if (after <= 0) return undefined;
    return client.page(group, source, { after, limit: 1 }).then(
      () => after,
      (error: ApiError) => (error.code === "OUTPUT_EXPIRED" ? undefined : Promise.reject(error)),
    );
  }

  const retainedKind = options.setAside === undefined ? "query" : "stream";
  const retainedLogs = retained.filter(({ kind }) => kind === retainedKind);
  const retainedLog = findByName(retainedLogs, options.setAside ?? queryName ?? "");
  // A stream query that has become a relation shows its current rows, unless the options select stored rows.
  const isRelation = retainedKind === "query" && findByName(queries, queryName ?? "") !== undefined;
  if (retainedLog && (!isRelation || options.all || options.after !== undefined)) {
    const { name, kind, lastSeq } = retainedLog;
    printDiagnostic(`These rows of ${name} are retained from an earlier definition of the group.`);
    return printLog(kind === "query" ? name : { setAside: name }, lastSeq);
  }
  if (options.setAside !== undefined) {
    const stream = getByName(streams, options.setAside, "stream");
    return printLog({ setAside: stream.name }, stream.setAside);
  }
  const query = selectQuery(queries, queryName);
  if (query.kind === "stream") return printLog(query.name, query.lastSeq);
  const { columns, rows } = await client.relation(group, query.name);
  await printer.printRows(columns, rows);
  if (follow) printDiagnostic(`${query.name} is a relation, so these are its current rows. To follow it, use ISTREAM.`);
}

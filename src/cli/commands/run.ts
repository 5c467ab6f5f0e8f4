import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Blocked } from "../../common/api.ts";
import { ignoreError } from "../../common/concurrency.ts";
import { runCooperatively } from "../../common/cooperative.ts";
import { resolveGroupSettings, selectGroupTimeZone } from "../../config/index.ts";
import { createLogicalPlan } from "../../cql/create-logical-plan.ts";
import type { LogicalPlan, LogicalStream, TimeZoneSelector } from "../../cql/logical-plan.ts";
import { readFunctionDefinitions } from "../../functions/definition/definition-file.ts";
import { createPhysicalPlan } from "../../planner/create-physical-plan.ts";
import { parseValue } from "../../types/sql-types.ts";
import { CliError, type CodedError, createUsageError } from "../errors.ts";
import {
  createProgressReporter,
  type InputFile,
  type InputOptions,
  openInputFiles,
  reportSkippedInput,
} from "../input-file.ts";
import { LocalRun } from "../local/local-run.ts";
import { StreamSource } from "../local/stream-source.ts";
import { type LocalOptions, loadLocalProperties, withTemporaryManager } from "../local/temporary-manager.ts";
import { findWindowsWithoutEventTime } from "../local/time-window-check.ts";
import type { PrintOptions } from "../output/row-printer.ts";
import { printDiagnostic } from "../output/terminal.ts";
import { formatExcerpt, getByName, selectQuery, withQueryFile } from "../query-file.ts";

interface RunOptions extends LocalOptions, InputOptions, PrintOptions {
  query?: string;
  sort?: boolean;
  until?: string;
}

interface StreamInput {
  readonly stream: LogicalStream;
  readonly file: InputFile;
}

/** Each of `inputArgs` is `stream=file` or `file`. */
export function runQueryFile(queryFile: string, inputArgs: string[], options: RunOptions): Promise<void> {
  const { home, until, set: properties = {} } = options;
  const serverProperties = loadLocalProperties(home);
  // Rejects an invalid `--until` now rather than after all input has been read.
  if (until !== undefined) parseValue({ name: "TIMESTAMP" }, until, { timeZone: "UTC", epochUnit: "nsec" });
  return withQueryFile(queryFile, async (cql) => {
    const functions = await readFunctionDefinitions(home);
    const selectTimeZone: TimeZoneSelector = (settings) =>
      selectGroupTimeZone(serverProperties, { settings, properties });
    const plan = await runCooperatively(createLogicalPlan(cql, functions, { selectTimeZone }));
    const query = selectQuery(plan.queries, options.query);
    const settings = resolveGroupSettings(serverProperties, plan, properties);
    const inputs = openStreamInputs(plan, inputArgs, options);
    const files = inputs.map(({ file }) => file);
    const reportProgress = createProgressReporter(files);
    const timeWindowErrors = findWindowsWithoutEventTime(plan, settings, query);
    const isEventTime = settings.streams.map(({ timeColumn }) => timeColumn !== undefined);
    const { streams } = await runCooperatively(createPhysicalPlan(plan, isEventTime));
    const hasStatefulQuery = streams.flatMap(({ statelessIndexes }) => statelessIndexes).length < plan.queries.length;
    const sources = Array.from(
      Map.groupBy(inputs, ({ stream }) => stream),
      ([stream, streamInputs]) =>
        new StreamSource(
          stream,
          settings.streams[plan.streams.indexOf(stream)],
          streamInputs.map(({ file }) => file),
          {
            sort: options.sort,
            errorUnlessLive: timeWindowErrors.get(stream),
            hasStatefulQuery,
            onProgress: reportProgress,
          },
        ),
    );
    const spec = { cql, plan, query, sources, options, reportProgress };
    await withTemporaryManager(home, serverProperties, (manager, store) => new LocalRun(manager, store, spec).execute())
      .catch((error) => rethrowWithFunctionExcerpt(error, home))
      .finally(() => reportSkippedInput(files));
  });
}

/** If the plan has only one stream, its name is optional. Without `inputArgs`, the input is standard input. */
function openStreamInputs({ streams, queries }: LogicalPlan, inputArgs: string[], options: RunOptions): StreamInput[] {
  const bindings = (inputArgs.length > 0 ? inputArgs : ["-"]).map((argument) => {
    const [, streamName, path] = /^([^=/]+)=(.+)$/s.exec(argument) ?? [];
    if (streamName) return { stream: getByName(streams, streamName, "stream"), path };
    if (streams.length === 1) return { stream: streams[0], path: argument };
    throw createUsageError(`Specify each file's stream, as in: ${streams.map(({ name }) => `${name}=FILE`).join(" ")}`);
  });
  for (const stream of streams) {
    const isUsed = queries.some(({ inputs }) => inputs.includes(stream.name));
    const hasFile = bindings.some((binding) => binding.stream === stream);
    if (isUsed && !hasFile) printDiagnostic(`warning: The stream ${stream.name} has no input file.`);
  }
  const paths = bindings.map(({ path }) => path);
  return openInputFiles(paths, options).map((file, index) => ({ stream: bindings[index].stream, file }));
}

/** If a function blocked the group, the rethrown error has the source line of its top stack frame. */
async function rethrowWithFunctionExcerpt(error: CodedError, home: string): Promise<never> {
  const { stack = "" } = (error.details?.blocked ?? {}) as Partial<Blocked>;
  const [, file, line, column] = /^\s+at (?:.* \()?(.+):(\d+):(\d+)\)?$/m.exec(stack) ?? [];
  const source = file && (await readFile(resolve(home, file), "utf8").catch(ignoreError));
  if (!source) throw error;
  const excerpt = formatExcerpt(source.split(/\r?\n/), Number(line), Number(column));
  throw new CliError(error.code, error.message, error.details, excerpt);
}

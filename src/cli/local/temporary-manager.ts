import { existsSync } from "node:fs";
import { constants } from "node:os";
import { join, resolve } from "node:path";
import { pino } from "pino";
import { loadServerProperties, type ServerProperties } from "../../config/index.ts";
import { GroupManager } from "../../groups/group-manager.ts";
import { launchRunner } from "../../runner/host/runner-process.ts";
import { CliError, type CodedError, createUsageError } from "../errors.ts";
import { clearProgressBar, printDiagnostic } from "../output/terminal.ts";
import { TemporaryStore } from "./temporary-store.ts";

export interface LocalOptions {
  home: string;
  set?: Record<string, string>;
  json?: boolean;
}

/** Loads the properties of `home`, and overrides those that apply only to a long-running server. */
export function loadLocalProperties(home: string): ServerProperties {
  if (!existsSync(home)) throw createUsageError(`The --home directory ${home} does not exist.`);
  return {
    ...loadServerProperties(home, process.env, {}).properties,
    "store.url": undefined,
    "engine.maxQueueSize": Infinity,
    // The journal is trimmed at each checkpoint, so this bounds the size of the temporary directory.
    "engine.checkpointInterval": 2000,
  };
}

/** Calls `callback` with an in-process `GroupManager`, whose data ends with the process. */
export async function withTemporaryManager<T>(
  home: string,
  properties: ServerProperties,
  callback: (manager: GroupManager, store: TemporaryStore) => Promise<T>,
): Promise<T> {
  process.on("exit", clearProgressBar);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  }
  const log = pino({}, { write: printFunctionOutput });
  const store = new TemporaryStore();
  const manager = await GroupManager.create(store, { home: resolve(home), properties, log, launchRunner });
  try {
    return await callback(manager, store);
  } catch (error) {
    const { code, message, details } = error as CodedError;
    if (code !== "INVALID_FUNCTION" || existsSync(join(home, "functions"))) throw error;
    throw new CliError(code, message, details, `The home ${resolve(home)} has no functions/. Set another with --home.`);
  } finally {
    await manager.close();
  }
}

/** Prints the console output of user functions. Other log lines are dropped: commands report errors directly. */
function printFunctionOutput(logLine: string): void {
  const { msg, query, console: isConsoleOutput } = JSON.parse(logLine);
  if (isConsoleOutput) printDiagnostic(query ? `${query}: ${msg}` : msg);
}

import { resolve } from "node:path";
import { loadServerProperties } from "../../config/index.ts";
import { createBackup } from "../../store/lmdb/backup.ts";
import { createUsageError } from "../errors.ts";
import { printResult } from "../output/terminal.ts";

export async function backUpHome(directory: string, options: { home: string; json?: boolean }): Promise<void> {
  if (loadServerProperties(options.home, process.env, {}).properties["store.url"]) {
    throw createUsageError("backup copies the embedded store, but store.url selects NATS. See docs/cluster.md.");
  }
  await createBackup(resolve(options.home), resolve(directory));
  const hint = "To restore it, stop the server and replace data/ with that directory.";
  printResult(options, { backup: resolve(directory) }, () => `Backed up to ${directory}. ${hint}`);
}

import type { Logger } from "pino";
import type { ServerProperties } from "../config/index.ts";
import type { LaunchOptions, RunnerProcess } from "../runner/host/runner-process.ts";

/** The dependencies that all groups of a server share. */
export interface GroupContext {
  readonly home: string;
  readonly properties: ServerProperties;
  readonly log: Logger;
  readonly launchRunner: (options: LaunchOptions) => RunnerProcess;
  /** In a cluster: the URL at which the other servers reach this one. */
  readonly advertisedUrl?: string;
}

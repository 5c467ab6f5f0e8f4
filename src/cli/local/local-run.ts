import { ignoreError } from "../../common/concurrency.ts";
import { pluralize } from "../../common/format-count.ts";
import type { LogicalPlan, LogicalQuery } from "../../cql/logical-plan.ts";
import type { GroupManager } from "../../groups/group-manager.ts";
import type { QueryGroup } from "../../groups/query-group.ts";
import { EXIT_CODES } from "../errors.ts";
import { type PrintOptions, RowPrinter } from "../output/row-printer.ts";
import { clearProgressBar, printDiagnostic } from "../output/terminal.ts";
import { getByName } from "../query-file.ts";
import { ingestInTimeOrder } from "./ingest-files.ts";
import { discardOtherLogs, OutputPrinter } from "./output-printer.ts";
import { SpeculativeEvaluator } from "./speculative-evaluator.ts";
import type { StreamSource } from "./stream-source.ts";
import type { LocalOptions } from "./temporary-manager.ts";
import type { TemporaryStore } from "./temporary-store.ts";

const GROUP_NAME = "run";
const LATE_ROWS_HINT = "Pass --sort to sort the input at its end, or a delay such as --set stream.maxDelay=5m.";

export interface RunSpec {
  readonly cql: string;
  readonly plan: LogicalPlan;
  /** The query to print. */
  readonly query: LogicalQuery;
  readonly sources: readonly StreamSource[];
  readonly options: LocalOptions & PrintOptions & { until?: string };
  readonly reportProgress: () => void;
}

/** Evaluates the sources in an in-process group, and prints the results of one query. */
export class LocalRun {
  constructor(
    private readonly manager: GroupManager,
    private readonly store: TemporaryStore,
    private readonly spec: RunSpec,
  ) {}

  async execute(): Promise<void> {
    const { plan, sources } = this.spec;
    const [pipes, files] = [true, false].map((mayBeLive) => sources.filter((source) => source.mayBeLive === mayBeLive));
    // The group's properties depend on which pipes are live. Files are read later, so that its errors come first.
    await Promise.all(pipes.map((source) => source.open()));
    let group = await this.#registerGroup();
    for (const warning of group.getStatus().warnings) printDiagnostic(`warning: ${warning}`);
    const hasFunction = plan.queries.some(({ kind }) => kind === "call");
    if (sources.length > 1 || !files[0]?.isSorted || hasFunction) for (const source of files) await source.open();
    else if (!(await this.#openSpeculatively(group, files[0]))) {
      await this.manager.delete(GROUP_NAME);
      group = await this.#registerGroup();
    }
    await this.#evaluateAndPrint(group);
  }

  /** The properties make the results independent of when and how fast the files are read. */
  async #registerGroup(): Promise<QueryGroup> {
    const { cql, plan, sources, options } = this.spec;
    const properties: Record<string, string> = {
      "querygroup.batchLinger": "off",
      "querygroup.outputRetention": "off",
      "querygroup.outputRetentionSize": "off",
    };
    for (const stream of plan.streams) {
      const prefix = `stream.${stream.name}`;
      properties[`${prefix}.maxFutureSkew`] = "off";
      properties[`${prefix}.latePolicy`] = "evaluate";
      // A live pipe waits for out-of-order rows, and detects silence, as on a server.
      if (sources.some((source) => source.stream === stream && source.isLive)) continue;
      properties[`${prefix}.maxDelay`] = "0s";
      properties[`${prefix}.idleTimeout`] = "off";
    }
    Object.assign(properties, options.set);
    await this.manager.register(GROUP_NAME, { cql, properties }, { start: true, replace: false });
    return this.manager.get(GROUP_NAME);
  }

  /** Returns false if `group` has evaluated rows in the wrong order. */
  async #openSpeculatively(group: QueryGroup, source: StreamSource): Promise<boolean> {
    const { query } = this.spec;
    using evaluator = new SpeculativeEvaluator(group, source.stream.name, query.name);
    this.store.beforeWrite = () => {
      discardOtherLogs(group, query.name);
      return evaluator.waitForOutputCapacity();
    };
    await source.open((batch) => evaluator.addBatch(batch)).finally(() => (this.store.beforeWrite = undefined));
    if (evaluator.isValid) source.skipRows(evaluator.rowCount);
    return evaluator.isValid;
  }

  async #evaluateAndPrint(group: QueryGroup): Promise<void> {
    const { query, sources, options, reportProgress } = this.spec;
    const queryStatus = getByName(group.getStatus().queries, query.name, "query");
    const printer = new OutputPrinter(group, queryStatus, new RowPrinter(options));
    const followController = new AbortController();
    const followTask = printer.followOutput(followController.signal);
    followTask.catch(ignoreError);
    // A slow reader of standard output pauses evaluation, so results do not accumulate.
    this.store.beforeWrite = () => printer.printNewRows();
    // A live pipe usually ends with a signal, and its late rows must be reported then too.
    process.prependOnceListener("exit", () => reportLateRows(group));
    try {
      await ingestInTimeOrder(group, sources, reportProgress);
      await group.flush(options.until);
      if (options.until === undefined) await group.closeWindows();
      await printer.printFinalRelation();
    } finally {
      // The results that precede an error are valid, and are printed too.
      await group.waitUntilEvaluated().catch(ignoreError);
      this.store.beforeWrite = undefined;
      followController.abort();
      await followTask;
      await printer.printNewRows();
      clearProgressBar();
    }
    if (printer.printedRowCount === 0) printDiagnostic(`${query.name} has no rows.`);
  }
}

function reportLateRows(group: QueryGroup): void {
  for (const { name, setAside } of group.getStatus().streams) {
    if (setAside === 0) continue;
    printDiagnostic(`warning: ${name}: a query did not evaluate ${pluralize(setAside, "late row")}. ${LATE_ROWS_HINT}`);
    process.exitCode ||= EXIT_CODES.late;
  }
}

import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { StreamSettings } from "../../config/index.ts";
import type { LogicalStream } from "../../cql/logical-plan.ts";
import type { InputFile } from "../input-file.ts";
import { ExternalSorter } from "../sort/external-sorter.ts";
import { LivenessDetector } from "./liveness-detector.ts";

export interface SourceOptions {
  /** Whether a pipe is read to its end and sorted. If undefined, it is unless it appears to be live. */
  readonly sort?: boolean;
  /** Set if the queries need the arrival times of the rows, which only a live pipe has. */
  readonly errorUnlessLive?: Error;
  readonly hasStatefulQuery: boolean;
  readonly onProgress: () => void;
}

/** The rows of one stream's files, for `ogawa run`. They are sorted by event time, except those of a live pipe. */
export class StreamSource {
  /** Whether the input is a single pipe, for which `open` decides `isLive`. */
  readonly mayBeLive: boolean;
  isLive: boolean;
  #rowsToSkip = 0;
  readonly #sorter: ExternalSorter;
  readonly #batches = this.#decodeFiles();
  /** The first read of `#batches` whose result is not in the sorter. */
  #pendingRead: Promise<IteratorResult<RecordBatch>> | undefined;

  constructor(
    readonly stream: LogicalStream,
    private readonly settings: StreamSettings,
    private readonly files: readonly InputFile[],
    private readonly options: SourceOptions,
  ) {
    this.mayBeLive = options.sort !== true && files.length === 1 && files[0].sizeBytes === undefined;
    this.isLive = this.mayBeLive && options.sort === false;
    if (options.errorUnlessLive && !this.mayBeLive) throw options.errorUnlessLive;
    this.#sorter = new ExternalSorter(stream.fields);
  }

  get isSorted(): boolean {
    return this.settings.timeColumn !== undefined && !this.isLive;
  }

  /** Reads the rows that must be sorted: all of them, or those until the pipe appears to be live. */
  async open(onBatch?: (batch: RecordBatch) => Promise<void>): Promise<void> {
    const { errorUnlessLive, hasStatefulQuery, onProgress } = this.options;
    if (this.isLive || !(this.isSorted || errorUnlessLive)) return;
    const needsSort = this.isSorted && hasStatefulQuery;
    using detector = this.mayBeLive ? new LivenessDetector(this.files[0], this.settings, needsSort) : undefined;
    for (;;) {
      this.#pendingRead = this.#batches.next();
      const result = await (detector?.waitForRead(this.#pendingRead) ?? this.#pendingRead);
      if (result === "live") break;
      if (result.done && errorUnlessLive) throw errorUnlessLive;
      if (result.done) return;
      await this.#sorter.addBatch(result.value);
      await onBatch?.(result.value);
      onProgress();
    }
    this.isLive = true;
  }

  /** Makes `readBatches` omit the first `rowCount` sorted rows. */
  skipRows(rowCount: number): void {
    this.#rowsToSkip = rowCount;
  }

  /** Each batch is valid until the next one is requested. Call it once, after `open`. */
  async *readBatches(): AsyncGenerator<RecordBatch> {
    for (const batch of this.#sorter.readSorted()) {
      const startRow = Math.min(this.#rowsToSkip, batch.rowCount);
      this.#rowsToSkip -= startRow;
      if (startRow < batch.rowCount) yield batch.slice(startRow, batch.rowCount);
    }
    const pending = await this.#pendingRead;
    if (pending && !pending.done) yield pending.value;
    yield* this.#batches;
  }

  async *#decodeFiles(): AsyncGenerator<RecordBatch> {
    for (const file of this.files) yield* file.readBatches(this.stream.fields, this.settings);
  }
}

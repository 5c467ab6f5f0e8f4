import { RecordBatch } from "../../columnar/record-batch.ts";
import { ignoreError } from "../../common/concurrency.ts";
import type { QueryGroup } from "../../groups/query-group.ts";
import { DisorderTracker } from "../sort/disorder-tracker.ts";
import { ingestSortedBatch, MAX_PENDING_BATCHES } from "./ingest-files.ts";

/** Results cannot be printed before the end of the input, so evaluation pauses at this many. */
const MAX_UNPRINTED_ROWS = 250_000;

/**
 * Evaluates a stream's rows while they are still being read for the sort, on the assumption that they are in order.
 * For an ordered file, the runner then works in parallel with the decoder. The queries must have no side effects.
 */
export class SpeculativeEvaluator {
  /** The number of leading rows that the group has ingested. */
  rowCount = 0;
  #isActive = true;
  readonly #disorder = new DisorderTracker();
  readonly #pendingBatches: Promise<void>[] = [];
  readonly #paused = Promise.withResolvers<void>();
  readonly #ended = Promise.withResolvers<void>();

  constructor(
    private readonly group: QueryGroup,
    private readonly streamName: string,
    private readonly queryName: string,
  ) {}

  /** If false after the last batch, the group's results are wrong and it must be discarded. */
  get isValid(): boolean {
    return this.rowCount === 0 || this.#disorder.maxLateness === 0;
  }

  /** Call it with every batch of the stream, in input order. */
  async addBatch(batch: RecordBatch): Promise<void> {
    this.#disorder.observeBatch(batch);
    this.#isActive &&= this.#disorder.maxLateness === 0 && !this.group.getStatus().blocked;
    if (!this.#isActive) return;
    this.rowCount += batch.rowCount;
    // The journal may retain the batch during a pause, and the decoder reuses it.
    const copy = new RecordBatch(batch.fields, batch.rowCount);
    copy.appendRange(batch, 0, batch.rowCount);
    // A block or a failed write is permanent, so it is reported when evaluation continues.
    const evaluation = ingestSortedBatch(this.group, this.streamName, copy)
      .then(() => this.group.waitUntilEvaluated())
      .catch(ignoreError);
    const isFull = this.#pendingBatches.push(evaluation) > MAX_PENDING_BATCHES;
    if (isFull) await Promise.race([this.#pendingBatches.shift(), this.#paused.promise]);
  }

  /** Resolves when the group may store more results. */
  async waitForOutputCapacity(): Promise<void> {
    const { lastSeq = 0 } = this.group.getStatus().queries.find(({ name }) => name === this.queryName) ?? {};
    if (lastSeq < MAX_UNPRINTED_ROWS) return;
    this.#isActive = false;
    this.#paused.resolve();
    await this.#ended.promise;
  }

  [Symbol.dispose](): void {
    this.#ended.resolve();
  }
}

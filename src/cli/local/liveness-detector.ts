import type { RecordBatch } from "../../columnar/record-batch.ts";
import type { StreamSettings } from "../../config/index.ts";
import type { InputFile } from "../input-file.ts";
import { printDiagnostic } from "../output/terminal.ts";
import { DisorderTracker } from "../sort/disorder-tracker.ts";

const CHECK_INTERVAL_MS = 1000;
/** A pipe that delivers less in one interval is following a source, or has stalled. */
const MIN_BULK_BYTES = 2 ** 16;
const CHECKS_BEFORE_NOTICE = 5;

/** Distinguishes a pipe that may never end, such as `tail -F`, from one that copies a file, such as `zcat`. */
export class LivenessDetector implements Disposable {
  readonly #disorder = new DisorderTracker();
  #timer: NodeJS.Timeout | undefined;
  #checkCount = 0;
  #checkedBytes = 0;
  /** Resolves the latest `waitForRead`. */
  #onLive: (() => void) | undefined;

  /** `needsSort` is false if every order of the rows gives the same set of results. */
  constructor(
    private readonly pipe: InputFile,
    private readonly settings: StreamSettings,
    private readonly needsSort: boolean,
  ) {}

  /** Resolves with the result of `read`, or with "live" if the pipe appears to be live before that. */
  async waitForRead(read: Promise<IteratorResult<RecordBatch>>): Promise<IteratorResult<RecordBatch> | "live"> {
    const result = await new Promise<IteratorResult<RecordBatch> | "live">((resolve, reject) => {
      this.#onLive = () => resolve("live");
      read.then(resolve, reject);
    });
    if (result === "live" || result.done) return result;
    this.#disorder.observeBatch(result.value);
    // The timer starts at the first rows, because the producer may be slow to start.
    this.#timer ??= setInterval(() => this.#checkLiveness(), CHECK_INTERVAL_MS);
    return result;
  }

  #checkLiveness(): void {
    const { maxDelay, maxAutoDelay } = this.settings;
    const tolerance = 1000 * Math.max(maxAutoDelay, maxDelay === "auto" ? 0 : maxDelay);
    const { maxTime, maxLateness } = this.#disorder;
    const isSlow = this.pipe.bytesRead - this.#checkedBytes < MIN_BULK_BYTES;
    const isCurrent = Math.abs(Date.now() * 1000 - maxTime) <= tolerance;
    this.#checkedBytes = this.pipe.bytesRead;
    // Historical rows are sorted however slowly they arrive, so that a stalled download has the results of its file.
    if ((isCurrent || (isSlow && !this.needsSort)) && maxLateness <= tolerance) this.#onLive?.();
    else if (++this.#checkCount === CHECKS_BEFORE_NOTICE) {
      printDiagnostic(`Sorting ${this.pipe.displayName}, so results follow its end. If it has none, pass --no-sort.`);
    }
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }
}

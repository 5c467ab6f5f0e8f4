import { binarySearch } from "../../common/binary-search.ts";
import { type Edit, type Segment, segmentRecordsCodec } from "../../persistence/codecs/jetstream-commit.ts";
import type { LogRecord } from "../store.ts";
import { chunkBySize } from "./arrays.ts";
import type { BlobStore } from "./blob-store.ts";

/** The tail is moved into segments when it reaches this size. */
export const MAX_TAIL_BYTES = 2 ** 17;
const MAX_SEGMENT_BYTES = 2 ** 20;
const RECORD_OVERHEAD_BYTES = 64;

const getRecordSize = ({ bytes }: LogRecord): number => bytes.length + RECORD_OVERHEAD_BYTES;
const findIndexAfter = (items: readonly { position: number }[], position: number): number =>
  binarySearch(0, items.length, (index) => items[index].position > position);

/** One log: an index of its segments, followed by a tail of recent records that are stored only in commits. */
export class SegmentedLog {
  readonly segments: Segment[] = [];
  readonly #tail: LogRecord[] = [];
  #tailBytes = 0;
  /** The first segment can still contain trimmed records, up to this position. */
  #trimmedThrough = 0;

  constructor(
    private readonly name: string,
    private readonly blobs: BlobStore,
  ) {}

  append(record: LogRecord): void {
    this.#tail.push(record);
    this.#tailBytes += getRecordSize(record);
  }

  addSegment(segment: Segment): void {
    this.segments.push(segment);
    this.#trimTail(segment.position);
  }

  trim(through: number): void {
    for (const { blob } of this.segments.splice(0, findIndexAfter(this.segments, through))) this.blobs.release(blob);
    this.#trimmedThrough = this.segments.length > 0 ? Math.max(this.#trimmedThrough, through) : 0;
    this.#trimTail(through);
  }

  #trimTail(through: number): void {
    const trimmed = this.#tail.splice(0, findIndexAfter(this.#tail, through));
    for (const record of trimmed) this.#tailBytes -= getRecordSize(record);
  }

  /** Moves a full tail into segments, and returns the new segments. */
  async spillTail(): Promise<Segment[]> {
    const segments: Segment[] = [];
    if (this.#tailBytes < MAX_TAIL_BYTES) return segments;
    for (const records of chunkBySize(this.#tail, MAX_SEGMENT_BYTES, getRecordSize)) {
      const blob = await this.blobs.put(segmentRecordsCodec, records);
      segments.push({ kind: "segment", log: this.name, position: records[records.length - 1].position, blob });
    }
    for (const segment of segments) this.addSegment(segment);
    return segments;
  }

  async read(after: number, byteLimit: number): Promise<LogRecord[]> {
    const start = Math.max(after, this.#trimmedThrough);
    const reads: Promise<readonly LogRecord[]>[] = [];
    let index = findIndexAfter(this.segments, start);
    for (let blobBytes = 0; blobBytes < Math.max(1, byteLimit) && index < this.segments.length; index++) {
      reads.push(this.blobs.get(segmentRecordsCodec, this.segments[index].blob));
      blobBytes += this.segments[index].blob.byteLength;
    }
    const tail = index === this.segments.length ? this.#tail.slice(findIndexAfter(this.#tail, start)) : [];
    const records: LogRecord[] = [];
    let byteCount = 0;
    for (const record of [...(await Promise.all(reads)), tail].flat()) {
      if (record.position <= start) continue;
      records.push(record);
      byteCount += record.bytes.length;
      if (byteCount >= byteLimit) break;
    }
    return records;
  }

  /** Returns the edits that rebuild this log in an empty store. */
  createSnapshot(): Edit[] {
    const { name: log } = this;
    const trims: Edit[] = this.#trimmedThrough > 0 ? [{ kind: "trim", log, through: this.#trimmedThrough }] : [];
    return [...this.segments, ...trims, ...this.#tail.map((record): Edit => ({ kind: "append", log, ...record }))];
  }
}

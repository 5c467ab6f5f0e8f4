import { crc32 } from "node:zlib";
import { binarySearch } from "../../common/binary-search.ts";
import { type Page, type PageEntry, pageEntriesCodec } from "../../persistence/codecs/jetstream-commit.ts";
import { chunkBySize } from "./arrays.ts";
import type { BlobStore } from "./blob-store.ts";

const MAX_PAGE_BYTES = 2 ** 18;

const hashName = (name: string): number => crc32(name) | 0;

/**
 * A group's named values: the changes since the last snapshot, and pages of the others. There can be millions of
 * idempotency records, so only each name's hash stays in memory. It also detects a new name without a round trip.
 */
export class PagedMap {
  /** An undefined value is a tombstone. */
  readonly #changes = new Map<string, Uint8Array | undefined>();
  readonly #hashesByPage = new Map<Page, Int32Array>();

  constructor(private readonly blobs: BlobStore) {}

  get pages(): Page[] {
    return [...this.#hashesByPage.keys()];
  }

  set(name: string, bytes: Uint8Array | undefined): void {
    this.#changes.set(name, bytes);
  }

  addPage(page: Page): void {
    const nameHashes = new Uint8Array(page.nameHashes);
    this.#hashesByPage.set({ ...page, nameHashes }, new Int32Array(nameHashes.buffer));
  }

  async get(name: string): Promise<Uint8Array | undefined> {
    if (this.#changes.has(name)) return this.#changes.get(name);
    const hash = hashName(name);
    const reads: Promise<readonly PageEntry[]>[] = [];
    for (const [page, hashes] of this.#hashesByPage) {
      const index = binarySearch(0, hashes.length, (i) => hashes[i] >= hash);
      if (hashes[index] === hash) reads.push(this.blobs.get(pageEntriesCodec, page.blob));
    }
    return (await Promise.all(reads)).flat().find(([entryName]) => entryName === name)?.[1];
  }

  /** Writes the changes to pages, and returns all pages. A page that contains a changed value is rewritten. */
  async createSnapshot(): Promise<Page[]> {
    const changedHashes = new Set(this.#changes.keys().map(hashName));
    const stalePages: Page[] = [];
    const entries: PageEntry[] = [];
    for (const [page, hashes] of this.#hashesByPage) {
      if (!hashes.some((hash) => changedHashes.has(hash))) continue;
      const pageEntries = await this.blobs.get(pageEntriesCodec, page.blob);
      const unchanged = pageEntries.filter(([name]) => !this.#changes.has(name));
      if (unchanged.length === pageEntries.length) continue;
      stalePages.push(page);
      for (const entry of unchanged) entries.push(entry);
    }
    for (const [name, bytes] of this.#changes) if (bytes) entries.push([name, bytes]);

    const newPages: Page[] = [];
    for (const chunk of chunkBySize(entries, MAX_PAGE_BYTES, ([name, bytes]) => name.length + bytes.length)) {
      const nameHashes = new Uint8Array(Int32Array.from(chunk, ([name]) => hashName(name)).sort().buffer);
      newPages.push({ kind: "page", nameHashes, blob: await this.blobs.put(pageEntriesCodec, chunk) });
    }
    for (const page of stalePages) {
      this.#hashesByPage.delete(page);
      this.blobs.release(page.blob);
    }
    for (const page of newPages) this.addPage(page);
    this.#changes.clear();
    return this.pages;
  }
}

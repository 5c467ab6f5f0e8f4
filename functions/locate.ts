import { readFile } from "node:fs/promises";
import type { StreamFunction, Timestamp } from "ogawa";

type Reading = [ts: Timestamp, sensor: string, value: number];
type Located = [sensor: string, site: string, value: number];

const MAX_AGE_MS = 60_000;

/** Adds each sensor's site, from a JSON file in this directory. A database or HTTP lookup works the same way. */
export default class Locate implements StreamFunction<[Reading[]], Located> {
  // The sites are only a cache, so there is no state to restore after a restart.
  state = null;
  #sites = new Map<string, string>();
  #lastReadMs = -Infinity;

  constructor(private readonly file: string) {}

  async executeStreamFunc([readings]: [Reading[]], ts: Timestamp): Promise<Located[]> {
    if (ts.getTime() - this.#lastReadMs >= MAX_AGE_MS) {
      this.#lastReadMs = ts.getTime();
      // A throw would block the group. Keep the cached sites, and retry after MAX_AGE_MS.
      await this.#readSites().catch((error) => console.error(`Cannot read the sites: ${error}`));
    }
    return readings.map(([, sensor, value]) => [sensor, this.#sites.get(sensor) ?? "unknown", value]);
  }

  async #readSites(): Promise<void> {
    const text = await readFile(new URL(this.file, import.meta.url), "utf8");
    this.#sites = new Map(Object.entries(JSON.parse(text)));
  }
}

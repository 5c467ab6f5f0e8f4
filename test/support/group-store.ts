import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { openLmdbStore } from "../../src/store/lmdb/lmdb-store.ts";

/** An empty LMDB group store, which is deleted when the test ends. */
export async function createTemporaryGroupStore() {
  const directory = mkdtempSync(join(tmpdir(), "ogawa-test-"));
  const store = await openLmdbStore(directory, 0);
  const groupStore = await store.open("g");
  onTestFinished(async () => {
    await groupStore.close();
    await store.close();
    rmSync(directory, { recursive: true });
  });
  return groupStore;
}

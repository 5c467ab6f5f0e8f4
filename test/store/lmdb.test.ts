import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe } from "vitest";
import { openLmdbStore } from "../../src/store/lmdb/lmdb-store.ts";
import { testStoreContract } from "./contract.ts";

const temporaryDirectory = mkdtempSync(join(tmpdir(), "ogawa-test-"));
afterAll(() => rmSync(temporaryDirectory, { recursive: true }));

describe("LmdbStore", () => testStoreContract(() => openLmdbStore(mkdtempSync(join(temporaryDirectory, "data-")), 0)));

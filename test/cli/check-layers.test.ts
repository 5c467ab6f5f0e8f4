import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

test("the layer check rejects an import from a higher layer, and a Node import in browser code", () => {
  using root = mkdtempDisposableSync(join(tmpdir(), "ogawa-layers-"));
  const files = {
    "types/a.ts": 'import { b } from "../engine/b.ts";',
    "engine/b.ts": 'import { a } from "../types/a.ts";',
    "client/c.ts": 'import "node:fs";',
  };
  for (const [path, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root.path, path)));
    writeFileSync(join(root.path, path), source);
  }
  const { status, stderr } = spawnSync(process.execPath, ["scripts/check-layers.mjs", root.path], { encoding: "utf8" });
  expect(status).toBe(1);
  expect(stderr.trim().split("\n").sort()).toEqual([
    "client/c.ts may not import node:fs",
    "types/a.ts may not import ../engine/b.ts",
  ]);
});

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { BLOCK_CODES } from "../../src/common/errors.ts";
import { TYPE_DEFINITIONS } from "../../src/types/sql-types.ts";

const markdown = readFileSync(new URL("../../docs/functions.md", import.meta.url), "utf8");

test("docs/functions.md lists every block code with its description", () => {
  const rows = [...markdown.matchAll(/^\| `(KFSP[\w-]+|[A-Z]+_[A-Z_]+)` \| (.*) \|$/gm)];
  expect(Object.fromEntries(rows.map(([, code, cause]) => [code, cause]))).toEqual(BLOCK_CODES);
});

test("docs/functions.md lists every CQL type", () => {
  // Only set-aside logs have the type JSON.
  const typeNames = Object.keys(TYPE_DEFINITIONS).filter((name) => name !== "JSON");
  expect(typeNames.filter((name) => !markdown.includes(`\`${name}\``))).toEqual([]);
});

import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

function readAnchors(file: string) {
  return Array.from(readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function findBrokenLinks(page: string) {
  const prose = readFileSync(page, "utf8").replace(/```.*?```|`[^`]*`/gs, "");
  return [...prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
    .filter(([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor && !readAnchors(target).includes(anchor));
    })
    .map(([link]) => `${page}: ${link}`);
}

test("every relative link in the docs points to an existing file and heading", () => {
  expect(globSync(["*.md", "docs/*.md"]).flatMap(findBrokenLinks)).toEqual([]);
});

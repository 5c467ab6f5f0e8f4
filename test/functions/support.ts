import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";

/** Creates a temporary home that contains `files`. It is deleted when the test ends. */
export function createHome(files: Record<string, string | Buffer>): string {
  const home = mkdtempSync(join(tmpdir(), "ogawa-functions-"));
  onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), contents);
  }
  return home;
}

/** Returns a matcher for an INVALID_FUNCTION error whose message matches `pattern`. */
export const matchInvalidFunction = (pattern: RegExp) => ({
  code: "INVALID_FUNCTION",
  message: expect.stringMatching(pattern),
});

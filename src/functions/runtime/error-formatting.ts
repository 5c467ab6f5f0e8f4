// Formats values that user code throws or returns. They can be anything, even objects that throw when they are read.
import type { SourceMap, SourceMapping } from "node:module";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { getErrorMessage } from "../../common/errors.ts";
import { PRELUDE_LINE_COUNT } from "../bundling/bundle-format.ts";

const MAX_TEXT_LENGTH = 2000;
const MAX_FRAMES = 30;
const SCRIPT_PREFIX = "ogawa-function-";
const SCRIPT_LOCATION_PATTERN = new RegExp(`${SCRIPT_PREFIX}(\\d+):(\\d+):(\\d+)`, "g");
const ROOT_URL = new URL("../..", import.meta.url);
/** A stack frame that contains one of these belongs to Ogawa or Node, or has no source location. */
const INTERNAL_MARKERS = [ROOT_URL.href, fileURLToPath(ROOT_URL), "node:", "data:", "(<anonymous>)", SCRIPT_PREFIX];

const scripts: { readonly sourceMap: SourceMap; readonly headerLineCount: number }[] = [];

/** Returns the `sourceURL` under which the bundle must run, after `headerLineCount` lines, for its map to apply. */
export function registerSourceMap(sourceMap: SourceMap, headerLineCount: number): string {
  return `${SCRIPT_PREFIX}${scripts.push({ sourceMap, headerLineCount }) - 1}`;
}

/** `line` and `column` start at 0. Returns undefined in esbuild's runtime helpers, whose lines have no mappings. */
export function findMapping(
  sourceMap: SourceMap,
  line: number,
  column: number,
): (SourceMapping & { name?: string }) | undefined {
  const entry = sourceMap.findEntry(line, column);
  return "originalSource" in entry && entry.generatedLine === line ? entry : undefined;
}

/** Replaces each bundle location in `text` with the location in the user's source file. */
export function applySourceMaps(text: string): string {
  return text.replace(SCRIPT_LOCATION_PATTERN, (location, index, line, column) => {
    const script = scripts[index];
    if (!script) return location;
    const entry = findMapping(script.sourceMap, line - 1 - script.headerLineCount, column - 1);
    if (!entry) return location;
    return `${entry.originalSource}:${entry.originalLine + 1 - PRELUDE_LINE_COUNT}:${entry.originalColumn + 1}`;
  });
}

/** Returns the stack of `thrown` with only the frames in the user's files and packages, or undefined if none remain. */
export function getUserStack(thrown: unknown): string | undefined {
  try {
    const frames = applySourceMaps((thrown as { stack: string }).stack)
      .split("\n")
      .filter((line) => /^\s+at /.test(line) && !INTERNAL_MARKERS.some((marker) => line.includes(marker)))
      .slice(0, MAX_FRAMES)
      .map(truncateText);
    // Package frames below the user's last frame belong to Ogawa's own dependencies.
    frames.length = frames.findLastIndex((frame) => !frame.includes("node_modules")) + 1 || frames.length;
    return frames.length === 0 ? undefined : [formatThrown(thrown), ...frames].join("\n");
  } catch {
    return undefined;
  }
}

export function formatThrown(thrown: unknown): string {
  try {
    if (!isError(thrown)) return typeof thrown === "string" ? truncateText(thrown) : inspectValue(thrown);
    const cause = isError(thrown.cause) ? ` (caused by ${getMessage(thrown.cause)})` : "";
    const text = `${thrown.name}: ${getMessage(thrown)}${cause}`;
    return truncateText(text.replace(/data:text\/javascript;base64,[\w+/=]*/g, "the function's code"));
  } catch {
    return "an error that cannot be read";
  }
}

export function inspectValue(value: unknown): string {
  try {
    return truncateText(inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity }));
  } catch {
    return "a value that cannot be read";
  }
}

/** A connection that fails on every address of a host, such as localhost, throws an AggregateError with no message. */
function getMessage(error: Error): string {
  if (error.message || !(error instanceof AggregateError)) return error.message;
  return error.errors.map(getErrorMessage).join("; ");
}

function isError(value: unknown): value is Error {
  return Error.isError(value) || value instanceof Error;
}

function truncateText(text: string): string {
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text;
}

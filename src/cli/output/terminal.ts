import { once } from "node:events";
import { formatCount, pluralize } from "../../common/format-count.ts";

/** C0 and C1 control characters except line feed and tab, and the bidirectional formatting characters. */
const CONTROL_CHARACTERS = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
const WIDE_CHARACTERS = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff01-\uff60\p{Emoji_Presentation}]/gu;

/** Prevents escape sequence injection. It uses JSON's escapes, so escaped JSON has the same value. */
export function escapeControlCharacters(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(CONTROL_CHARACTERS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Counts terminal cells: two for an East Asian character or an emoji, and none for a combining mark. */
export function getDisplayWidth(text: string): number {
  return text.replace(/\p{Mn}/gu, "").replace(WIDE_CHARACTERS, "  ").length;
}

export function printLine(text: string): void {
  process.stdout.write(`${escapeControlCharacters(text)}\n`);
}

/** Prints to stderr, so that `text` stays out of piped data. It replaces the progress bar. */
export function printDiagnostic(text: string): void {
  clearProgressBar();
  process.stderr.write(`${escapeControlCharacters(text)}\n`);
}

/** Prints `result` as JSON with `--json`, and otherwise as the text that `formatResult` returns. */
export function printResult<T>(options: { json?: boolean }, result: T, formatResult: (result: T) => string): void {
  printLine(options.json ? JSON.stringify(result) : formatResult(result));
}

/** Writes encoded rows to stdout, with backpressure. Control characters are escaped only for a terminal. */
export async function writeData(data: string | Buffer): Promise<void> {
  const { stdout } = process;
  if (stdout.isTTY) clearProgressBar();
  if (!stdout.write(stdout.isTTY ? escapeControlCharacters(String(data)) : data)) await once(stdout, "drain");
}

const BAR_WIDTH = 24;
const FIRST_DRAW_DELAY_MS = 500;
const REDRAW_INTERVAL_MS = 100;
let isBarVisible = false;

export function clearProgressBar(): void {
  if (isBarVisible) process.stderr.write("\r\x1b[K");
  isBarVisible = false;
}

/** Returns a function that draws the bar, on a terminal only. `fraction` is NaN if the input size is unknown. */
export function createProgressBar(): (fraction: number, tupleCount: number) => void {
  const startTime = Date.now();
  let nextDrawTime = startTime + FIRST_DRAW_DELAY_MS;
  return (fraction, tupleCount) => {
    if (!process.stderr.isTTY || Date.now() < nextDrawTime) return;
    nextDrawTime = Date.now() + REDRAW_INTERVAL_MS;
    const rate = formatCount(Math.round((tupleCount * 1000) / (Date.now() - startTime)));
    const bar = `${"█".repeat(fraction * BAR_WIDTH).padEnd(BAR_WIDTH, "░")} ${Math.floor(fraction * 100)}%  `;
    const line = `${Number.isNaN(fraction) ? "" : bar}${pluralize(tupleCount, "tuple")}, ${rate}/s`;
    // The line is truncated because a carriage return cannot overwrite a wrapped line.
    process.stderr.write(`\r${line.slice(0, (process.stderr.columns || Infinity) - 1)}\x1b[K`);
    isBarVisible = true;
  };
}

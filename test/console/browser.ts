import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, test as baseTest, expect } from "vitest";
import type { TestServer } from "../support/server.ts";

const CHROMIUM_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

let browser: Browser | undefined;
afterAll(() => browser?.close());

function findChromium() {
  const executablePath = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((directory) => [join(directory, "chromium"), join(directory, "chromium-browser")])
    .find(existsSync);
  if (!executablePath) throw new Error("The console tests need chromium or chromium-browser on PATH. Install it.");
  return executablePath;
}

async function openPage(server: TestServer, route: string, errors: string[]) {
  browser ??= await chromium.launch({ executablePath: findChromium(), args: CHROMIUM_FLAGS });
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && errors.push(message.text()));
  page.on("request", (request) => request.url().startsWith(server.url) || errors.push(`Fetched ${request.url()}`));
  await page.goto(`${server.url}/#/${route}`);
  return page;
}

/**
 * Adds the fixture `openConsole`, which opens the console of `server` at `route`. The test fails if the page throws,
 * violates its Content Security Policy, or sends a request to another host.
 */
export const test = baseTest.extend<{ openConsole: (server: TestServer, route?: string) => Promise<Page> }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest requires a destructuring pattern as the first parameter
  openConsole: async ({}, use) => {
    const errors: string[] = [];
    await use((server, route = "") => openPage(server, route, errors));
    for (const context of browser?.contexts() ?? []) await context.close();
    expect(errors).toEqual([]);
  },
});

/** Drops the file at `path` on `target` with native drag events, because a file input ignores synthetic ones. */
export async function dropFile(page: Page, path: string, target: Locator) {
  const box = await target.boundingBox();
  if (!box) throw new Error(`The drop target ${target} is not visible.`);
  const devTools = await page.context().newCDPSession(page);
  const data = { items: [], files: [path], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"] as const) {
    await devTools.send("Input.dispatchDragEvent", { type, x: box.x + box.width / 2, y: box.y + box.height / 2, data });
  }
}

/** Returns a function for `expect.poll` that reads the text of all elements that match `locator`. */
export const createTextReader = (locator: Locator) => async () => (await locator.allInnerTexts()).join("\n");

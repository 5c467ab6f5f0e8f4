import { readFile } from "node:fs/promises";
import type { AppPlugin } from "../context.ts";

const STATIC_FILES = [
  { url: "/", file: "index.html", type: "text/html; charset=utf-8" },
  { url: "/console/console.js", file: "console.js", type: "text/javascript; charset=utf-8" },
  { url: "/console/console.css", file: "console.css", type: "text/css; charset=utf-8" },
  { url: "/console/icon.svg", file: "icon.svg", type: "image/svg+xml" },
];

const RESPONSE_HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-cache",
};

/** The static files contain no user data, so they are public. The console prompts for a token. */
export const consoleRoutes: AppPlugin = async (app) => {
  for (const { url, file, type } of STATIC_FILES) {
    app.get(url, { config: { access: "public" } }, async (_request, reply) => {
      const bytes = await readFile(new URL(`../../console/${file}`, import.meta.url));
      return reply.headers(RESPONSE_HEADERS).type(type).send(bytes);
    });
  }
};

// Resolves the npm packages that a bundle imports.
import { createRequire, isBuiltin } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { moduleResolve } from "import-meta-resolve";
import type { PackageImport } from "../../persistence/codecs/definition.ts";
import { PROVIDED_PACKAGES } from "../bundling/bundle-format.ts";

const EXPORT_CONDITIONS = new Set(["node", "import", "module-sync"]);

/** Returns the URL of `specifier` as seen from `importer`, which is resolved against `home` and need not exist. */
export function resolvePackage({ specifier, importer, kind }: PackageImport, home = ""): string {
  if (isBuiltin(specifier)) return specifier;
  // Always the running copy, so that `Timestamp` and `Decimal` are the engine's classes.
  if (specifier === "ogawa") return new URL("../../index.js", import.meta.url).href;
  const parentUrls = [pathToFileURL(resolve(home, importer))];
  if (PROVIDED_PACKAGES.includes(specifier)) parentUrls.push(new URL(import.meta.url));
  const resolveImport = (parentUrl: URL): URL => moduleResolve(specifier, parentUrl, EXPORT_CONDITIONS);
  const resolveRequire = (parentUrl: URL): URL => pathToFileURL(createRequire(parentUrl).resolve(specifier));
  for (const parentUrl of parentUrls) {
    // An import falls back to CommonJS resolution, because TypeScript users omit the extension, as in "lodash/sum".
    for (const resolver of kind === "require" ? [resolveRequire] : [resolveImport, resolveRequire]) {
      try {
        return resolver(parentUrl).href;
      } catch {
        // The next resolver or parent URL may succeed.
      }
    }
  }
  const message = `Cannot find the package "${specifier}". Install it in the server's home.`;
  throw Object.assign(new Error(message), { code: kind === "require" ? "MODULE_NOT_FOUND" : "ERR_MODULE_NOT_FOUND" });
}

/** Node detects only some named exports of a CommonJS package. Returns the URL of a module that has them all. */
export async function exposeAllExports(url: string): Promise<string> {
  const namespace = await import(url);
  const undetectedNames = Object.keys(namespace.default ?? {}).filter((name) => !(name in namespace));
  if (undetectedNames.length === 0) return url;
  const source = JSON.stringify(url);
  const exports = undetectedNames
    .map((name) => JSON.stringify(name))
    .map((name, i) => `let _${i}; try { _${i} = all[${name}]; } catch {} export { _${i} as ${name} };`);
  return toDataUrl(`import all from ${source}; export default all; export * from ${source}; ${exports.join("")}`);
}

export function toDataUrl(code: string): string {
  return `data:text/javascript;base64,${Buffer.from(code).toString("base64")}`;
}

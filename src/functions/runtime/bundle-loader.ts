import { randomUUID } from "node:crypto";
import { createRequire, SourceMap } from "node:module";
import { dirname, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { getErrorMessage, OgawaError } from "../../common/errors.ts";
import type { Bundle, PackageImport } from "../../persistence/codecs/definition.ts";
import { PACKAGE_PREFIX, SCOPE_NAMES } from "../bundling/bundle-format.ts";
import { sharedObjects } from "../state/object-contents.ts";
import { BundleReflection, type Reflection } from "../state/reflection.ts";
import type { FunctionClass } from "../stream-function.ts";
import { findMapping, formatThrown, getUserStack, registerSourceMap } from "./error-formatting.ts";
import { exposeAllExports, resolvePackage, toDataUrl } from "./package-resolver.ts";

const PACKAGE_SPECIFIER_PATTERN = new RegExp(`"${PACKAGE_PREFIX}(\\d+)"`, "g");

/** One evaluation of a function's file. The queries that call the file share it, and thus its module variables. */
export interface FunctionModule {
  readonly userClass: FunctionClass;
  readonly reflection: Reflection;
}

/** Evaluates `bundle` as a new module. */
export async function loadFunction(bundle: Bundle, home: string): Promise<FunctionModule> {
  // Disables the Buffer pool. The state serializer could not tell which bytes of a pooled slice are owned or shared.
  Buffer.poolSize = 0;
  let exported: unknown;
  const reflection = new BundleReflection();
  try {
    const { default: defaultExport } = await importBundle(bundle, home, reflection);
    // CommonJS that was compiled from an ES module nests its default export.
    exported = typeof defaultExport === "function" ? defaultExport : defaultExport?.default;
  } catch (thrown) {
    const message = `${bundle.file} cannot be loaded: ${formatThrown(thrown)}`;
    throw new OgawaError("INVALID_FUNCTION", message, { stack: getUserStack(thrown) });
  }
  if (typeof exported === "function" && exported.prototype) return { userClass: exported as FunctionClass, reflection };
  const remedy = "Write: export default class { executeStreamFunc(inputs, ts) { … } }";
  throw new OgawaError("INVALID_FUNCTION", `${bundle.file} has no class as its default export. ${remedy}`);
}

async function importBundle(
  bundle: Bundle,
  home: string,
  reflection: BundleReflection,
): Promise<{ default?: { default?: unknown } }> {
  const urls = await Array.fromAsync(bundle.packages, (packageImport) => resolveImportUrl(packageImport, home));
  const sourceMap = new SourceMap(JSON.parse(bundle.sourceMap));
  // Imported here, so that a runner without functions does not load the parser.
  const { instrumentBundle, REFLECTION_VARIABLE } = await import("../bundling/instrumenter.ts");
  reflection.code = instrumentBundle(bundle.code, (name, line, column) => {
    // esbuild renames colliding variables, in an order that other code would change.
    const mapping = findMapping(sourceMap, line, column);
    const isInEntryFile = mapping?.originalSource === bundle.file.replaceAll("\\", "/");
    return mapping && `${mapping.name ?? name}${isInEntryFile ? "" : ` of ${mapping.originalSource}`}`;
  }).replace(PACKAGE_SPECIFIER_PATTERN, (match, index) => JSON.stringify(urls[index]) ?? match);
  const { code } = reflection;

  // A module has no parameters, so `scope` is passed in a global. `key` also makes the module's URL unique.
  const key = randomUUID();
  const scope = {
    [REFLECTION_VARIABLE]: reflection,
    [SCOPE_NAMES.require]: createBundleRequire(bundle, home),
    [SCOPE_NAMES.getImportMeta]: (file: string) => createImportMeta(resolve(home, file)),
  };
  const header = `const { ${Object.keys(scope)} } = globalThis[Symbol.for("${key}")];`;
  Reflect.set(globalThis, Symbol.for(key), scope);
  try {
    return await import(toDataUrl(`${header}\n${code}\n//# sourceURL=${registerSourceMap(sourceMap, 1)}`));
  } finally {
    Reflect.deleteProperty(globalThis, Symbol.for(key));
  }
}

/** Returns undefined for a `require`, which is resolved when it runs. */
async function resolveImportUrl(packageImport: PackageImport, home: string): Promise<string | undefined> {
  if (packageImport.kind === "require") return undefined;
  if (packageImport.kind === "import") return exposeAllExports(resolvePackage(packageImport, home));
  try {
    return resolvePackage(packageImport, home);
  } catch (error) {
    // A dynamically imported package may be optional, so only the import() itself must fail.
    return toDataUrl(`throw new Error(${JSON.stringify(getErrorMessage(error))});`);
  }
}

function createBundleRequire({ file, packages }: Bundle, home: string): NodeJS.Require {
  const require = createRequire(resolve(home, file));
  const resolveId = (id: string): string =>
    id.startsWith(PACKAGE_PREFIX)
      ? fileURLToPath(resolvePackage(packages[Number(id.slice(PACKAGE_PREFIX.length))], home))
      : require.resolve(id);
  const requirePackage = (id: string): unknown => {
    const exports = require(resolveId(id));
    if (Object(exports) === exports) sharedObjects.add(exports);
    return exports;
  };
  return Object.assign(requirePackage, require, { resolve: resolveId });
}

function createImportMeta(filename: string): ImportMeta {
  const url = pathToFileURL(filename).href;
  const resolveSpecifier = (specifier: string): string =>
    /^[./]/.test(specifier)
      ? new URL(specifier, url).href
      : resolvePackage({ specifier, importer: filename, kind: "import" });
  return { url, main: false, filename, dirname: dirname(filename), resolve: resolveSpecifier };
}

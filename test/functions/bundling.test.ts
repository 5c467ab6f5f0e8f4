import { execFileSync } from "node:child_process";
import { renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bundleFunction } from "../../src/functions/bundling/bundler.ts";
import { createHome, matchInvalidFunction } from "./support.ts";

const createClassSource = (expression: string) =>
  `export default class { async executeStreamFunc() { return ${expression}; } }`;
const getDistUrl = (path: string) => JSON.stringify(new URL(`../../dist/${path}`, import.meta.url));

/** Loads and calls `bundle` twice, and returns the second result. Uses plain Node, not vitest's module loader. */
function runBundle(bundle: unknown, home: string) {
  const script = `
    import { loadFunction } from ${getDistUrl("functions/runtime/bundle-loader.js")};
    import { getUserStack } from ${getDistUrl("functions/runtime/error-formatting.js")};
    globalThis.engine = await import(${getDistUrl("index.js")});
    const call = async () => new (await loadFunction(${JSON.stringify(bundle)}, ${JSON.stringify(home)})).userClass().executeStreamFunc();
    const serializeError = (error) => ({ code: error.code, message: error.message, stack: error.details?.stack ?? getUserStack(error) });
    console.log(JSON.stringify(await call().then(call).catch(serializeError)));`;
  return JSON.parse(execFileSync(process.execPath, ["--input-type=module"], { input: script, encoding: "utf8" }));
}

async function bundleAndRun(files: Record<string, string>) {
  const home = createHome(files);
  return runBundle(await bundleFunction(home, "f"), home);
}

test("a loaded function's small Buffer is restored with its views, and saved without pooled bytes", async () => {
  const code = `export default class { async executeStreamFunc() {
    const { encodeState, decodeState } = await import(String(${getDistUrl("functions/state/serializer.js")}));
    const buffer = Buffer.from("abcd");
    const saved = encodeState([buffer, buffer.subarray(1), new DataView(buffer.buffer, buffer.byteOffset, 4)], "f");
    const [restored, tail, view] = decodeState(saved);
    tail.write("X");
    view.setUint8(3, 89);
    return [String(restored), saved.length < 200];
  } }`;
  expect(await bundleAndRun({ "functions/f.ts": code })).toEqual(["aXcY", true]);
});

const PACKAGES = {
  "node_modules/esm/package.json": '{ "type": "module", "exports": { "import": "./main.js" } }',
  "node_modules/esm/main.js": 'export default "esm";',
  "node_modules/cjs/index.js": 'Object.assign(module.exports, { hidden: "cjs" });',
  "node_modules/cjs/part.js": 'module.exports = "part";',
};

describe("bundling", () => {
  test.each(["f.ts", "f.mts", "f.js", "f.mjs"])("resolves %s with and without its extension", async (name) => {
    const home = createHome({ [`functions/${name}`]: createClassSource("1") });
    const bundles = await Promise.all([name, "f", "./x/../f"].map((file) => bundleFunction(home, file)));
    expect(bundles.map(({ file }) => file)).toEqual(Array(3).fill(`functions/${name}`));
  });

  test("accepts UTF-16, and accepts a legacy charset only in comments", async () => {
    const createEncodedHome = (text: string, encoding: BufferEncoding) =>
      createHome({ "functions/f.ts": Buffer.from(text, encoding) });
    for (const home of [
      createEncodedHome(`\ufeff${createClassSource("'é'")}`, "utf16le"),
      createEncodedHome(`// é\n${createClassSource("'\\xe9'")}`, "latin1"),
    ]) {
      expect(runBundle(await bundleFunction(home, "f"), home)).toBe("é");
    }
    await expect(bundleFunction(createEncodedHome(createClassSource("'é'"), "latin1"), "f")).rejects.toMatchObject(
      matchInvalidFunction(/^functions.f.ts.* not UTF-8/),
    );
  });

  test("rejects a file that is missing or outside functions/", async () => {
    const home = createHome({
      "out.ts": createClassSource("1"),
      "functions2/f.ts": createClassSource("1"),
      "functions/..f.ts": createClassSource("1"),
    });
    symlinkSync(join(home, "out.ts"), join(home, "functions/link.ts"));
    symlinkSync(home, join(home, "functions/up"));
    for (const file of ["../out.ts", "..\\out", "../functions2/f", join(home, "out.ts"), "link", "up/out.ts", "."]) {
      await expect(bundleFunction(home, file)).rejects.toMatchObject(matchInvalidFunction(/outside functions/));
    }
    for (const file of ["missing", "missing.ts", "a\0b"]) {
      await expect(bundleFunction(home, file)).rejects.toMatchObject(matchInvalidFunction(/has no file functions/));
    }
    expect((await bundleFunction(home, "..f")).file).toBe("functions/..f.ts");
  });

  test.each([
    ["\nconst 川 = ;", /^functions\/lib.ts:2:11: Unexpected ";"/],
    ['import "./missing";', /^functions\/lib.ts:1:8: Could not resolve ".\/missing"$/],
    ['import "absent";', /^functions\/lib.ts:1:8: .*"absent". Install/],
  ])("reports the error location for %j", async (source, expectedMessage) => {
    const home = createHome({ "functions/f.ts": 'import "./lib";', "functions/lib.ts": source });
    await expect(bundleFunction(home, "f")).rejects.toMatchObject(matchInvalidFunction(expectedMessage));
  });

  test("stops the esbuild process", async () => {
    await bundleFunction(createHome({ "functions/f.ts": createClassSource("1") }), "f");
    const listProcesses = () => execFileSync("ps", ["-A", "-o", "ppid=,comm="], { encoding: "utf8" });
    await expect.poll(listProcesses).not.toMatch(new RegExp(`^\\s*${process.pid} .*esbuild`, "m"));
  });
});

describe("loading", () => {
  test("runs a bundle in a moved home, without its source files", async () => {
    const parent = createHome({
      "old/functions/f.ts": `import { n } from "./lib/n.js"; import p from "p"; ${createClassSource("[n, p]")}`,
      "old/functions/lib/n.ts": "export const n: number = 7;",
      "old/node_modules/p/index.js": 'module.exports = "from the package";',
    });
    const bundle = await bundleFunction(join(parent, "old"), "f");
    expect(JSON.stringify(bundle)).not.toMatch(/ogawa-functions-|from the package/);
    renameSync(join(parent, "old"), join(parent, "new"));
    rmSync(join(parent, "new/functions"), { recursive: true });
    expect(runBundle(bundle, join(parent, "new"))).toEqual([7, "from the package"]);
    rmSync(join(parent, "new/node_modules"), { recursive: true });
    expect(runBundle(bundle, join(parent, "new"))).toMatchObject(matchInvalidFunction(/Cannot find the package "p"/));
  });

  test("resolves import, import() and require relative to the importing file's original path", async () => {
    const result = await bundleAndRun({
      ...PACKAGES,
      "functions/lib/node_modules/near/index.js": 'module.exports = "near";',
      "functions/lib/old.cjs": 'try { require("absent"); } catch (e) { exports.all = [require("near"), e.code]; }',
      "functions/data.json": '{ "n": 1 }',
      "functions/f.ts": `import esm from "esm"; import { hidden } from "cjs"; import part from "cjs/part";
        import { all } from "./lib/old.cjs"; import data from "./data.json"; import { sep } from "path";
        const dynamic = (await import("esm")).default;
        const optional = await import("absent").catch(() => "none");
        ${createClassSource('[esm, hidden, part, ...all, data.n, sep, dynamic, optional, require("cjs").hidden, require("path").sep]')}`,
    });
    expect(result).toEqual(["esm", "cjs", "part", "near", "MODULE_NOT_FOUND", 1, "/", "esm", "none", "cjs", "/"]);
  });

  test("provides ogawa and decimal.js without node_modules", async () => {
    const expression = "[Timestamp === engine.Timestamp, require('ogawa').Decimal === engine.Decimal, new D(2).pow(3)]";
    const source = `import { Timestamp } from "ogawa"; import D from "decimal.js"; ${createClassSource(expression)}`;
    expect(await bundleAndRun({ "functions/f.ts": source })).toEqual([true, true, "8"]);
  });

  test("bundles a file that is imported through a tsconfig.json alias", async () => {
    const home = createHome({
      "tsconfig.json": '{ "compilerOptions": { "paths": { "@lib/*": ["./functions/lib/*"] } } }',
      "functions/lib/n.ts": "export default 7;",
      "functions/f.ts": `import n from "@lib/n"; ${createClassSource("n")}`,
    });
    const bundle = await bundleFunction(home, "f");
    expect([bundle.packages, runBundle(bundle, home)]).toEqual([[], 7]);
  });

  test("binds import.meta and __dirname for each source file", async () => {
    const result = await bundleAndRun({
      ...PACKAGES,
      "functions/lib/here.ts": "#!/usr/bin/env node\nexport default [import.meta.url, __dirname];",
      "functions/f.ts": `import here from "./lib/here"; import { createRequire } from "node:module";
        const require = createRequire(import.meta.url);
        ${createClassSource('[...here, import.meta.filename, import.meta.resolve("esm"), require("cjs/part")].join(" ")')}`,
    });
    expect(result).toMatch(/^file:\S+\/lib\/here.ts \S+\/functions\/lib \S+\/functions\/f.ts \S+\/main.js part$/);
  });

  test("evaluates a new module at each load", async () => {
    expect(await bundleAndRun({ "functions/f.ts": `let calls = 0; ${createClassSource("++calls")}` })).toBe(1);
  });

  test.each(["module.exports", "exports.default"])("accepts a CommonJS class assigned to %s", async (target) => {
    expect(
      await bundleAndRun({ "functions/f.js": createClassSource("1").replace("export default", `${target} =`) }),
    ).toBe(1);
  });

  test("maps a stack to the user's source lines, and omits other frames", async () => {
    const { stack } = await bundleAndRun({
      "functions/lib.ts": "type T = never;\r\n\r\nexport function fail(): T {\r\n  throw new Error('no');\r\n}",
      "functions/f.ts": `import { fail } from "./lib";\n${createClassSource("[1].map(() => fail())")}`,
    });
    const frames = stack.split("\n").filter((line: string) => !line.includes("[eval"));
    expect(frames).toEqual([
      "Error: no",
      "    at fail (functions/lib.ts:4:9)",
      "    at functions/f.ts:2:73",
      expect.stringContaining("executeStreamFunc (functions/f.ts:2:63)"),
    ]);
  });

  test.each([
    ["export class F {}", /no class as its default export/],
    ["export default () => [];", /no class as its default export/],
    ["throw null;", /cannot be loaded: null/],
    ['import { nothing } from "esm"; export default nothing;', /export named 'nothing'/],
  ])("rejects %s", async (source, expectedMessage) => {
    expect(await bundleAndRun({ ...PACKAGES, "functions/f.ts": source })).toMatchObject(
      matchInvalidFunction(expectedMessage),
    );
  });
});

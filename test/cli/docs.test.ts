// Runs the examples in the README and the docs verbatim, except for the server's URL.
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EXIT_CODES } from "../../src/cli/errors.ts";
import { program } from "../../src/cli/program.ts";
import { TestServer } from "../support/server.ts";
import { runShell } from "./support.ts";

const readText = (file: string) => readFileSync(file, "utf8");
const readSections = (file: string) => readText(file).split(/^## /m).slice(1);
const getCodeBlocks = (text: string, language: string) =>
  [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code);
const replaceServerUrl = ({ url }: TestServer, code: string) => code.replaceAll("http://127.0.0.1:8420", url);

test("the README's walk-through prints the documented output", async () => {
  const server = await new TestServer().start();
  const section = readSections("README.md").find((text) => text.startsWith("From registration")) as string;
  const { exitCode, stdout, stderr } = await runShell(
    server,
    replaceServerUrl(server, getCodeBlocks(section, "sh")[0]),
  );
  expect(exitCode, stderr).toBe(0);
  const [expected] = getCodeBlocks(section, "json");
  expect(stdout.slice(-expected.length)).toBe(expected);
});

test.for(readSections("docs/recipes.md").map((text) => [text.split("\n")[0], text]))(
  "the recipe %s prints the documented output",
  async ([, text]) => {
    const server = new TestServer();
    if (text.includes("`ogawa serve`")) await server.start();
    const outputs = [];
    for (const script of getCodeBlocks(text, "sh")) {
      const { exitCode, stdout, stderr } = await runShell(server, script);
      expect(exitCode, stderr).toBe(0);
      outputs.push(stdout);
    }
    expect(outputs).not.toEqual([]);
    expect(outputs).toEqual(getCodeBlocks(text, "text"));
  },
);

test("the client example prints the documented output", async () => {
  const server = await new TestServer().start();
  const [example] = getCodeBlocks(readText("docs/client.md"), "js");
  mkdirSync(join(server.home, "node_modules"));
  symlinkSync(process.cwd(), join(server.home, "node_modules/ogawa"));
  server.writeFile("example.mjs", replaceServerUrl(server, example));
  const { stdout, stderr } = await runShell(server, "NO_COLOR=1 node example.mjs");
  expect(stdout, stderr).toBe(/; \/\/ (.*\n)/.exec(example)?.[1]);
});

test("docs/cli.md lists every command and exit code, and each command's help has examples", async () => {
  const manual = readText("docs/cli.md");
  const exitCodeLines = [...(await runShell(new TestServer(), "ogawa --help")).stdout.matchAll(/^ {2}(\d) {2}(.*)$/gm)];
  expect(exitCodeLines.map(([, code]) => Number(code))).toEqual(Object.values(EXIT_CODES));
  for (const [, code, meaning] of exitCodeLines) expect(manual).toContain(`| ${code} | ${meaning} |`);
  for (const command of program.commands) {
    expect(manual).toContain(`| \`${`${command.name()} ${command.usage().replace(/\[options\] ?/, "")}`.trim()}\` |`);
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help).toContain(`Examples:\n  ogawa ${command.name()}`);
  }
});

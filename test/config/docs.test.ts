import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { HITACHI_KEYS, PROPERTIES, type PropertyDefinition } from "../../src/config/property-definitions.ts";

const page = readFileSync("docs/properties.md", "utf8");
const entries = Object.entries<PropertyDefinition>(PROPERTIES);
const formatKeys = (keys: string[]) => keys.map((key) => `\`${key}\``).join(", ");

test("documents exactly the defined properties, with their defaults and summaries", () => {
  const rows = entries.map(
    ([key, { default: defaultValue, summary }]) =>
      `| \`${key}\` | ${defaultValue ? `\`${defaultValue}\`` : "unset"} | ${summary} |`,
  );
  expect(page.match(/^\| `.*/gm)).toEqual(rows);
});

test("lists the keys that accept off, and the ignored Hitachi keys", () => {
  expect(page).toContain(
    `${formatKeys(entries.filter(([, { type }]) => type.expected.endsWith("or off")).map(([key]) => key))}.`,
  );
  expect(page).toContain(`${formatKeys(HITACHI_KEYS)}.`);
});

import { expect, test } from "vitest";
import { loadServerProperties } from "../../src/config/index.ts";
import { resolveDefinition } from "../../src/groups/definition/group-definition.ts";
import { prepareDefinition } from "../../src/groups/definition/prepare-definition.ts";
import type { GroupContext } from "../../src/groups/group-context.ts";
import { planFile } from "../support/plan.ts";

const planQuery = (query: string, isStored = false) =>
  planFile(`REGISTER STREAM s (r REAL, x DOUBLE); REGISTER QUERY q ${query}`, [], { isStored });

test.each([
  ["SELECT b.x FROM s[NOW] ANTI JOIN s[ROWS 1] b ON b.x = 1", "ANTI JOIN is not supported"],
  ["SELECT b.x FROM s[NOW] outer JOIN s[ROWS 1] b ON b.x = 1", "outer JOIN is not supported"],
  ["SELECT x FROM s -- hot readings  WHERE x > 80", "--data-binary"],
  ["SELECT x FROM s -- hot readingsWHERE x > 80", "--data-binary"],
  ["SELECT x FROM s -- hot readings  where x > 80;", "--data-binary"],
  ["SELECT x FROM s WHERE x > 80 -- hot  AND r IS NULL", "--data-binary"],
  ["SELECT COUNT(*) FROM s[NOW] // per value  GROUP BY x", "--data-binary"],
])("rejects %s, unless it is stored", (query, message) => {
  expect(() => planQuery(query)).toThrow(message);
  expect(planQuery(query, true).queries).toHaveLength(1);
});

test.each([
  'SELECT b.x FROM s[NOW] "anti" JOIN s[ROWS 1] b ON b.x = 1',
  "SELECT x FROM s -- hot and cold",
  "SELECT x FROM s -- hot OR cold, with no JOIN yet",
  "SELECT x FROM s; -- add WHERE x > 80 for alerts;",
  "SELECT x FROM s -- WHERE x > 80 AND r > 1;",
  "SELECT x FROM s -- hot readings  WHERE x > 80;\n",
])("accepts %j", (query) => expect(planQuery(query).queries).toHaveLength(1));

test("rejects Hitachi's input filter, unless it is stored", async () => {
  const { properties } = loadServerProperties("test", {}, {});
  const source = { cql: "SET stream.s.filterMode = condition; REGISTER STREAM s (v INT)", properties: {} };
  const record = { name: "g", source, functionDefinitions: [], bundles: [], timestampProperties: properties };
  const previous = await resolveDefinition(record, properties);
  const replacement = prepareDefinition("g", source, { properties } as GroupContext, { previous });
  await expect(replacement).rejects.toThrow("move stream.filterCondition to a WHERE clause");
  expect(() => loadServerProperties("test", {}, { "stream.filterMode": "condition" })).toThrow("WHERE clause");
});

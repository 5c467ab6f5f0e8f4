import { expect, test } from "vitest";
import { loadServerProperties } from "../../src/config/index.ts";
import { resolveDefinition } from "../../src/groups/definition/group-definition.ts";
import { prepareDefinition } from "../../src/groups/definition/prepare-definition.ts";
import type { GroupContext } from "../../src/groups/group-context.ts";
import { decodeRecord, encodeRecord } from "../../src/persistence/codecs/codec.ts";
import { definitionCodec } from "../../src/persistence/codecs/definition.ts";
import { registerInProcess } from "../support/in-process-group.ts";

const STREAM = "REGISTER STREAM s (ts TIMESTAMP);";
const [TOKYO, BERLIN] = ["Asia/Tokyo", "Europe/Berlin"];
const QUERY_ZONE = "querygroup.timeZone";
const INPUT_ZONE = "stream.timeZone";

const loadProperties = (overrides = {}) => loadServerProperties("test", {}, overrides).properties;
type Definition = Awaited<ReturnType<typeof resolveDefinition>>;
const getZones = ({ plan, settings }: Definition) => [plan.timeZone, settings.streams[0].timeZone];

async function prepare(properties: Record<string, string>, server = {}, previous?: Definition) {
  const context = { properties: loadProperties(server) } as GroupContext;
  return (await prepareDefinition("g", { cql: STREAM, properties }, context, { dryRun: true, previous })).definition;
}

function reopen(definition: Definition, server = {}) {
  const record = decodeRecord(definitionCodec, encodeRecord(definitionCodec, definition));
  return resolveDefinition(record, loadProperties(server));
}

test.each([
  [{}, {}, ["UTC", "UTC"]],
  [{ [INPUT_ZONE]: TOKYO }, {}, [TOKYO, TOKYO]],
  [{ [QUERY_ZONE]: TOKYO }, {}, [TOKYO, TOKYO]],
  [{}, { [INPUT_ZONE]: TOKYO }, [TOKYO, TOKYO]],
  [{ [INPUT_ZONE]: TOKYO }, { [QUERY_ZONE]: "UTC" }, ["UTC", TOKYO]],
  [{ "stream.s.timeZone": TOKYO }, {}, ["UTC", TOKYO]],
])("with %j, and %j on the server, the zones of queries and of input are %j", async (properties, server, zones) => {
  expect(getZones(await prepare(properties, server))).toEqual(zones);
});

test("a changed server property affects neither a restart nor a replacement", async () => {
  const server = { [QUERY_ZONE]: BERLIN };
  const reopened = await reopen(await prepare({}, { [QUERY_ZONE]: TOKYO }), server);
  expect(getZones(reopened)).toEqual([TOKYO, TOKYO]);
  expect(getZones(await prepare({}, server, reopened))).toEqual([TOKYO, TOKYO]);
});

test("a group of format 1 stays in UTC until its own zone properties change", async () => {
  const properties = { [INPUT_ZONE]: TOKYO };
  const stored = await reopen({ ...(await prepare(properties)), timeZone: undefined });
  expect(getZones(stored)).toEqual(["UTC", TOKYO]);
  const replaced = await reopen(await prepare({ ...properties, "stream.maxDelay": "1s" }, {}, stored));
  expect(getZones(replaced)).toEqual(["UTC", TOKYO]);
  expect(getZones(await prepare({ ...properties, [QUERY_ZONE]: TOKYO }, {}, replaced))).toEqual([TOKYO, TOKYO]);
  expect(getZones(await prepare({ [INPUT_ZONE]: BERLIN }, {}, replaced))).toEqual([BERLIN, BERLIN]);
});

test("a change of zone resets exactly the queries that depend on it", async () => {
  const dependent = {
    daily: "RSTREAM (SELECT COUNT(*) FROM s[RANGE 1 DAY SLIDE 1 DAY])",
    downstream: "SELECT * FROM daily",
    period: "RSTREAM[2 HOURS] (SELECT ts FROM s[ROWS 1])",
    hours: "SELECT MAX(EXTRACT(HOUR FROM ts)) FROM s[ROWS 9]",
    literal: "SELECT ts FROM s[ROWS 9] WHERE ts > '2026-01-01'",
  };
  const independent = {
    hourly: "RSTREAM (SELECT COUNT(*) FROM s[RANGE 1 HOUR SLIDE 1 HOUR])",
    sliding: "SELECT COUNT(*) FROM s[RANGE 1 DAY]",
    minutes: "SELECT DATE_TRUNC('minute', ts), EXTRACT(EPOCH FROM ts) FROM s[RANGE 10] WHERE ts > '2026-01-01T00:00Z'",
  };
  const queries = Object.entries({ ...dependent, ...independent }).map(
    ([name, text]) => `REGISTER QUERY ${name} ${text};`,
  );
  const cql = STREAM + queries.join("");
  const fixture = await registerInProcess(cql);
  const { timeZone, reset } = await fixture.replace(`SET ${QUERY_ZONE} = '${TOKYO}'; ${cql}`);
  expect([timeZone, reset]).toEqual([TOKYO, Object.keys(dependent)]);
  await fixture.restart();
  expect(fixture.group.getStatus().timeZone).toBe(TOKYO);
});

test("reports an invalid zone with its location", async () => {
  const context = { properties: loadProperties() } as GroupContext;
  const registration = prepareDefinition("g", { cql: `${STREAM}\nSET ${QUERY_ZONE} = 'Mars/Olympus';` }, context);
  await expect(registration).rejects.toMatchObject({ code: "INVALID_PROPERTY", details: { line: 2 } });
});

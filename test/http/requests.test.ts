import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { createTuples, expectReply, toIsoTime } from "../support/server.ts";
import { CQL, connectRawClient, formatRequestHead, OUTPUT_PATH, startWithGroup, TUPLES_PATH } from "./support.ts";

test("registers, replaces, lists, stops, starts and deletes a group", async () => {
  const { server, group } = await startWithGroup();
  expectReply(await group.request("PUT", "", { cql: CQL }), 200);
  const changedSource = { cql: CQL, properties: { "stream.maxDelay": "1s" } };
  expectReply(await group.request("PUT", "", changedSource), 409, "GROUP_EXISTS");
  expect(expectReply(await group.request("PUT", "?replace=true", changedSource), 200).reset).toEqual([]);
  expect(expectReply(await server.request("PUT", "/v1/groups/Other?start=false", CQL), 201).state).toBe("stopped");
  expect(expectReply(await server.request("GET", "/v1/groups/"), 200).groups).toMatchObject([
    { name: "g" },
    { name: "Other" },
  ]);

  // Some clients send a JSON Content-Type on every request, even without a body.
  expectReply(await group.request("POST", "/stop", undefined, { "content-type": "application/json" }), 200);
  const rejected = await group.post("s", createTuples([1, 1]));
  expectReply(rejected, 503, "GROUP_STOPPED");
  expect(rejected.headers.get("retry-after")).toBe("1");
  expectReply(await group.request("POST", "/flush"), 409, "GROUP_STOPPED");
  expectReply(await group.request("POST", "/start"), 200);
  expectReply(await group.request("POST", "/streams/S/heartbeat", JSON.stringify({ time: toIsoTime(5) })), 202);
  expect((await group.getStatus()).streams[0].watermark).toBe(toIsoTime(5));
  expectReply(await group.request("DELETE"), 204);
  expectReply(await group.request("GET"), 404, "NOT_FOUND");
});

test("rejects each invalid request with a code and a specific message", async () => {
  const { server } = await startWithGroup();
  const invalidRequests: [string, string, unknown, number, string, string][] = [
    ["GET", "/nope", undefined, 404, "NOT_FOUND", "/openapi.json"],
    ["POST", "/nope", "body", 404, "NOT_FOUND", "/nope"],
    ["GET", TUPLES_PATH, undefined, 405, "METHOD_NOT_ALLOWED", "Use POST"],
    ["GET", "/v1/groups/%zz", undefined, 400, "INVALID_REQUEST", "%"],
    ["PUT", `/v1/groups/${"a".repeat(101)}`, CQL, 400, "INVALID_NAME", "100"],
    ["PUT", "/v1/groups/..%2Fup", CQL, 400, "INVALID_NAME", "letters"],
    ["PUT", "/v1/groups/g?replac=true", CQL, 400, "INVALID_REQUEST", "Did you mean replace?"],
    ["PUT", "/v1/groups/g?replace=maybe", CQL, 400, "INVALID_REQUEST", "true or false"],
    ["DELETE", "/v1/groups/g?dryRun=true", undefined, 400, "INVALID_REQUEST", "dryRun"],
    ["GET", `${OUTPUT_PATH}?after=1.5`, undefined, 400, "INVALID_REQUEST", "an integer"],
    ["GET", `${OUTPUT_PATH}?after=-1`, undefined, 400, "INVALID_REQUEST", "after"],
    ["GET", `${OUTPUT_PATH}?after=1&after=2`, undefined, 400, "INVALID_REQUEST", "more than once"],
    ["GET", `${OUTPUT_PATH}?limit=100001`, undefined, 400, "INVALID_REQUEST", "100000"],
    ["POST", `${TUPLES_PATH}?invalid=drop`, "[]", 400, "INVALID_REQUEST", "aside"],
    ["POST", "/v1/check", { cql: CQL, propertys: {} }, 400, "INVALID_REQUEST", "Did you mean properties?"],
    ["POST", "/v1/check", { cql: CQL, properties: { "stream.maxDelay": 5 } }, 400, "INVALID_PROPERTY", "a duration"],
    ["POST", "/v1/check", { cql: CQL, properties: { "stream.maxDelay": [] } }, 400, "INVALID_REQUEST", "a string"],
    ["POST", "/v1/check", JSON.stringify({ cql: CQL }), 400, "INVALID_QUERY", "application/json"],
    ["POST", TUPLES_PATH, Buffer.from("\ufeff[]", "utf16le"), 400, "INVALID_BODY", "charset=utf-16le"],
    ["POST", "/v1/check", null, 400, "INVALID_REQUEST", "an object"],
    ["POST", "/v1/check", Buffer.from("-- Zürich", "latin1"), 400, "INVALID_BODY", "charset"],
    ["POST", "/v1/check", " ".repeat(2 ** 22 + 1), 413, "BODY_TOO_LARGE", "4194304"],
    ["POST", "/v1/check", " ".repeat(2 ** 20 + 1), 400, "INVALID_QUERY", "MiB"],
    ["POST", "/v1/groups/g/flush", "{until: 1}", 400, "INVALID_BODY", "not JSON"],
    ["POST", "/v1/groups/g/streams/s/heartbeat", undefined, 400, "INVALID_REQUEST", "time"],
  ];
  for (const [method, path, body, status, code, expectedMessage] of invalidRequests) {
    expect(expectReply(await server.request(method, path, body), status, code).message).toContain(expectedMessage);
  }
  expectReply(
    await server.request("POST", TUPLES_PATH, "[]", { "idempotency-key": "k".repeat(256) }),
    400,
    "INVALID_REQUEST",
  );
  expectReply(
    await server.request("GET", "/healthz", undefined, { padding: "x".repeat(20_000) }),
    431,
    "HEADERS_TOO_LARGE",
  );

  const malformedClient = await connectRawClient(server);
  await malformedClient.write(formatRequestHead("GET /a b"));
  await malformedClient.expectResponse(/^HTTP\/1.1 400 .*"INVALID_REQUEST"/s);
  expect(server.log).not.toMatch(/"level":[456]0/);
});

test("decodes a query file by its byte order mark or declared charset", async () => {
  const { server } = await startWithGroup();
  const cql = 'REGISTER STREAM s ("Zürich" INT);';
  for (const [body, type] of [
    [Buffer.from(`\ufeff${cql}`), "text/plain"],
    [Buffer.from(`\ufeff${cql}`, "utf16le"), "nonsense"],
    [Buffer.from(cql, "latin1"), 'text/plain; charset="Windows-1252"'],
    [Buffer.from(`\ufeff${JSON.stringify({ cql })}`), "Application/JSON; charset=utf-8"],
  ] as const) {
    const { streams } = expectReply(await server.request("POST", "/v1/check", body, { "content-type": type }), 200);
    expect(streams[0].columns[0].name).toBe("Zürich");
  }
});

test("preserves every digit of a numeric time in a heartbeat and a flush", async () => {
  const { group } = await startWithGroup({ "stream.epochUnit": "nsec" });
  const getWatermark = async () => (await group.getStatus()).streams[0].watermark;
  expectReply(await group.request("POST", "/streams/s/heartbeat", '{"time": 1767225600999999999}'), 202);
  expect(await getWatermark()).toBe("2026-01-01T00:00:00.999999Z");
  expectReply(await group.request("POST", "/flush", '{ "until" : 1767225601999999999 }\n'), 200);
  expect(await getWatermark()).toBe("2026-01-01T00:00:01.999999Z");
});

test.each(["json", "", "text/plain; charset", "application/x-www-form-urlencoded", "application/json"])(
  'accepts Content-Type "%s" on tuple, time and bodyless routes',
  async (contentType) => {
    const { server, group } = await startWithGroup();
    const headers = { "content-type": contentType };
    await group.send("s", createTuples([1, 1]), "", headers);
    expectReply(await group.request("POST", "/streams/s/heartbeat", { time: toIsoTime(2) }, headers), 202);
    expectReply(await group.request("POST", "/flush", "", headers), 200);
    expectReply(await group.request("POST", "/stop", "{ignored", headers), 200);
    expectReply(await server.request("POST", "/nope", "{ignored", headers), 404, "NOT_FOUND");
    expectReply(await group.request("DELETE", "", "{ignored", headers), 204);
  },
);

test("decompresses and validates a body with a +json media type", async () => {
  const { server } = await startWithGroup();
  const headers = { "content-type": "application/vnd.example+json", "content-encoding": "gzip" };
  const check = (body: object) => server.request("POST", "/v1/check", gzipSync(JSON.stringify(body)), headers);
  expect(expectReply(await check({ cql: CQL }), 200).streams).toHaveLength(1);
  expect(expectReply(await check({ cql: 5 }), 400, "INVALID_REQUEST").message).toContain(
    'The field "cql" must be a string, but is 5.',
  );
});

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TestServer } from "../support/server.ts";
import { CQL, connectRawClient, formatRequestHead, OUTPUT_PATH, TUPLES_PATH } from "./support.ts";

test("restricts each token to its routes, and never logs a token", async () => {
  const server = await new TestServer().start({
    "server.token": "secret-admin",
    "server.ingestToken": "secret-ingest",
    "server.readToken": "secret-read",
    "server.logLevel": "debug",
  });
  const tokens = [undefined, "secret-admi", "secret-ingest", "secret-read", "secret-admin"];
  const requests: [string, string, string | undefined, number[]][] = [
    ["PUT", "/v1/groups/g", CQL, [401, 401, 403, 403, 201]],
    ["POST", TUPLES_PATH, "[]", [401, 401, 202, 403, 202]],
    ["POST", "/v1/groups/g/streams/s/heartbeat", '{"time": 0}', [401, 401, 202, 403, 202]],
    ["POST", "/v1/groups/g/flush", undefined, [401, 401, 403, 403, 200]],
    ["POST", "/v1/check", CQL, [401, 401, 403, 403, 200]],
    ["GET", OUTPUT_PATH, undefined, [401, 401, 403, 200, 200]],
    ["GET", "/metrics", undefined, [401, 401, 403, 200, 200]],
    ["GET", "/nope", undefined, [401, 401, 403, 404, 404]],
    ["GET", "/healthz", undefined, [200, 200, 200, 200, 200]],
    ["GET", "/", undefined, [200, 200, 200, 200, 200]],
    ["DELETE", OUTPUT_PATH, undefined, [401, 401, 403, 403, 409]],
    ["DELETE", "/v1/groups/g", undefined, [401, 401, 403, 403, 204]],
  ];
  for (const [method, path, body, expectedStatuses] of requests) {
    const statuses = [];
    for (const token of tokens)
      statuses.push(
        (await server.request(method, path, body, token ? { authorization: `bearer ${token}` } : {})).status,
      );
    expect(statuses, `${method} ${path}`).toEqual(expectedStatuses);
  }
  expect((await server.request("GET", "/v1/groups")).headers.get("www-authenticate")).toBe("Bearer");
  expect(server.log).not.toContain("secret-");
});

test("rejects a non-loopback Host or a foreign Origin when no token is set", async () => {
  const server = await new TestServer().start();
  for (const [headers, status] of [
    [{ host: "localhost:1" }, 200],
    [{ host: "[::1]:1", origin: "http://[::1]:1" }, 200],
    [{ host: "site.example" }, 403],
    [{ host: "127.0.0.1.site.example" }, 403],
    [{ host: "localhost:1@site.example" }, 403],
    [{ origin: "https://site.example" }, 403],
    [{ origin: "null" }, 403],
    [{ host: "localhost:1", origin: "http://localhost:2" }, 403],
  ] as const) {
    const client = await connectRawClient(server);
    await client.write(formatRequestHead("GET /v1/groups", headers));
    await client.expectResponse(new RegExp(`^HTTP/1.1 ${status}`));
  }
  expect((await server.request("GET", "/")).headers.get("content-security-policy")).toContain("default-src 'none'");
});

test("requires server.token to listen on a non-loopback address", async () => {
  await expect(new TestServer().start({ "server.host": "0.0.0.0" })).rejects.toThrow("requires server.token");
});

test("serves only HTTPS when a certificate is set, and fails to start if the file is missing", async () => {
  const server = new TestServer();
  const properties = { "server.tlsCert": "cert.pem", "server.tlsKey": "key.pem" };
  await expect(server.start(properties)).rejects.toThrow(/server.tlsCert.*cert.pem/);

  const opensslArgs =
    "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", opensslArgs.split(" "), { cwd: server.home, stdio: "ignore" });
  await server.start(properties);
  const options = { ca: readFileSync(join(server.home, "cert.pem")), headers: { origin: server.url } };
  const status = await new Promise((resolve, reject) =>
    get(`${server.url}/v1/groups`, options, (reply) => resolve(reply.resume().statusCode)).on("error", reject),
  );
  expect(status).toBe(200);
  await expect(fetch(`${server.url.replace("https", "http")}/healthz`)).rejects.toThrow();
  expect(await server.stop()).toBe(0);
});

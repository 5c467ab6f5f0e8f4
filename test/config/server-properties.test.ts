import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { loadServerProperties } from "../../src/config/index.ts";
import { PROPERTIES, PROPERTY_KEYS, type PropertyDefinition } from "../../src/config/property-definitions.ts";
import { getEnvironmentVariableName } from "../../src/config/server-properties.ts";

const home = mkdtempSync(join(tmpdir(), "ogawa-config-"));
mkdirSync(join(home, "config"));
afterAll(() => rmSync(home, { recursive: true }));

function loadProperties(file: string | Buffer, env = {}, overrides = {}) {
  writeFileSync(join(home, "config/system_config.properties"), file);
  return loadServerProperties(home, env, overrides);
}

describe("the properties file", () => {
  test("is optional", () => {
    expect(loadServerProperties(join(home, "nowhere"), {}, {}).properties).toMatchObject({
      "server.port": 8420,
      "server.token": undefined,
      "server.maxBodySize": 64 * 2 ** 20,
      "engine.externalStreamFuncVerifyMode": true,
      "querygroup.outputRetention": 7 * 86_400_000,
      "querygroup.outputRetentionSize": Infinity,
      "stream.maxDelay": "auto",
    });
  });

  test("accepts every default value, and the example file equals the defaults", () => {
    const lines = PROPERTY_KEYS.map((key) => `${key}=${(PROPERTIES[key] as PropertyDefinition).default ?? ""}`);
    expect(loadProperties(lines.join("\n"))).toEqual(loadProperties(""));
    expect(loadServerProperties(".", {}, {})).toEqual(loadProperties(""));
  });

  const TEXT =
    "server.port : 1 \n# note\n! 設定\nengine.externalStreamFuncVerifyMode FALSE\t\nstore.user = Z\\u00fc\\\n   rich 北\n";
  const utf16 = Buffer.from(`\ufeff${TEXT.replaceAll("\n", "\r\n")}`, "utf16le");
  test.each([
    ["plain", TEXT],
    ["with a BOM and CRLF", `\ufeff${TEXT.replaceAll("\n", "\r\n")}`],
    ["with CR alone", TEXT.replaceAll("\n", "\r")],
    ["as UTF-16LE", utf16],
    ["as UTF-16BE", Buffer.from(utf16).swap16()],
  ])("is parsed when saved %s", (_, file) => {
    expect(loadProperties(file).properties).toMatchObject({
      "server.port": 1,
      "engine.externalStreamFuncVerifyMode": false,
      "store.user": "Zürich 北",
    });
  });

  test("accepts a legacy charset in comments, and rejects it in values", () => {
    expect(loadProperties(Buffer.from("# Grüße\nserver.port=1", "latin1")).properties["server.port"]).toBe(1);
    expect(() => loadProperties(Buffer.from("\nstore.user=Jürg", "latin1"))).toThrow(/:2: .*UTF-8/);
  });

  test("reports an unknown key with its line and a suggestion", () => {
    expect(() => loadProperties("\nserver.prot=1")).toThrow(/system_config.properties:2: .*Did you mean server.port\?/);
    expect(() => loadProperties("stream.s.maxDelay=1s")).toThrow(/SET/);
    expect(() => loadProperties("__proto__=1")).toThrow(/Unknown property/);
  });

  test("reports an invalid escape in a Windows path with the file name and a remedy", () => {
    expect(() => loadProperties("server.tlsKey=C:\\users\\key.pem")).toThrow(
      /system_config.properties: .*write a path with \//,
    );
  });

  test("ignores Hitachi keys", () => {
    const keys = ["rmi.serverPort", "tpl.fileCount", "engine.initialQueueSize", "querygroup.cqlFilePath"];
    expect(loadProperties(keys.map((key) => `${key}=1`).join("\n")).ignoredKeys).toEqual(keys);
  });
});

describe("values", () => {
  test.each([
    ["engine.functionTimeout", "1.5 S", 1500],
    ["engine.functionTimeout", "OFF", Infinity],
    ["querygroup.outputRetention", "365d", 365 * 86_400_000],
    ["stream.maxDelay", "0", 0],
    ["server.maxBodySize", "1.5kib", 1536],
    ["server.maxBodySize", "2MB", 2e6],
    ["server.maxBodySize", "1000", 1000],
    ["engine.minFreeDisk", "off", 0],
    ["stream.maxDelay", "off", 0],
    ["stream.timestampMode", "datasource", "DataSource"],
    ["stream.timeZone", "asia/tokyo", "Asia/Tokyo"],
    ["store.url", "nats://a:1, nats://b:2", ["nats://a:1", "nats://b:2"]],
    ["store.tlsCa", "config/ca.pem", join(home, "config/ca.pem")],
    ["server.advertisedUrl", "http://a:1/", "http://a:1"],
  ] as const)("parses %s = %s", (key, text, value) => {
    expect(loadProperties(`${key}=${text}`).properties[key]).toEqual(value);
  });

  test.each([
    ["server.port", "65536"],
    ["server.port", "80.5"],
    ["server.port", ""],
    ["server.maxBodySize", "off"],
    ["server.maxBodySize", "64M"],
    ["engine.functionTimeout", "10"],
    ["engine.functionTimeout", "0s"],
    ["engine.functionTimeout", "1constructor"],
    ["engine.maxQueueSize", "0"],
    ["engine.externalStreamFuncVerifyMode", "yes"],
    ["stream.maxDelay", "-1s"],
    ["stream.timeZone", "Mars/Olympus"],
    ["stream.timestampAccuracy", "min,5"],
  ])("rejects %s = %s", (key, text) => {
    expect(() => loadProperties(`${key}=${text}`)).toThrow(`${key} must be`);
  });

  test.each([
    "server.token=hunter2 x",
    "store.url=nats://u:hunter2@a,,",
    "server.token=hunter2\nserver.readToken=hunter2",
  ])("omits the secret from the error for %j", (file) => {
    expect(() => loadProperties(file)).toThrow(
      expect.objectContaining({ message: expect.not.stringContaining("hunter2") }),
    );
  });

  test.each(["server.readToken", "server.tlsCert", "store.password"])(
    "rejects %s without the key that it depends on",
    (key) => {
      expect(() => loadProperties(`${key}=x`)).toThrow(`${key} requires`);
    },
  );
});

describe("the environment", () => {
  test("overrides the file, and is overridden by the command line", () => {
    const env = { OGAWA_SERVER_PORT: "2", OGAWA_ENGINE_MAXQUEUESIZE: " 7 " };
    expect(loadProperties("server.port=1", env).properties).toMatchObject({
      "server.port": 2,
      "engine.maxQueueSize": 7,
    });
    expect(loadProperties("server.port=1", env, { "server.port": "3" }).properties["server.port"]).toBe(3);
  });

  test("has a distinct variable for each key", () => {
    expect(new Set(PROPERTY_KEYS.map(getEnvironmentVariableName)).size).toBe(PROPERTY_KEYS.length);
  });

  test("does not unset the file's token with an empty variable", () => {
    expect(loadProperties("server.token=abc", { OGAWA_SERVER_TOKEN: "" }).properties["server.token"]).toBe("abc");
  });

  test("rejects a misspelled variable", () => {
    expect(() => loadProperties("", { OGAWA_SERVER_TOKN: "x" })).toThrow("Did you mean OGAWA_SERVER_TOKEN?");
  });

  test("ignores client, Kubernetes and user-defined variables", () => {
    const { properties, ignoredKeys } = loadProperties("", {
      OGAWA_URL: "http://a",
      OGAWA_TOKEN: "t",
      OGAWA_SERVICE_HOST: "10.0.0.1",
      OGAWA_PORT: "tcp://10.0.0.1:80",
      OGAWA_SERVER_PORT: "tcp://10.0.0.2:80",
      OGAWA_SERVER_PORT_80_TCP_ADDR: "10.0.0.2",
      OGAWA_STORE_SERVICE_PORT_NATS: "4222",
      OGAWA_VERSION: "1",
    });
    expect([properties["server.port"], ignoredKeys]).toEqual([8420, ["OGAWA_VERSION"]]);
  });
});

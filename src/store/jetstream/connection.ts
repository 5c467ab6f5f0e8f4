import { readFileSync } from "node:fs";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import type { Authenticator, NatsConnection, TlsOptions } from "@nats-io/transport-node";
import { AuthorizationError, connect, credsAuthenticator } from "@nats-io/transport-node";
import { getErrorMessage, OgawaError } from "../../common/errors.ts";
import type { ServerProperties } from "../../config/index.ts";

/** Throws UNAVAILABLE if a retry can succeed, and INVALID_PROPERTY otherwise. */
export async function connectToBroker(properties: ServerProperties): Promise<NatsConnection> {
  const servers = properties["store.url"] ?? [];
  if (servers.some((address) => address.includes("@"))) {
    throw new OgawaError("INVALID_PROPERTY", "store.url must not have credentials. Use store.user and store.password.");
  }
  const authenticator = loadFile("store.credentialsFile", properties["store.credentialsFile"], createAuthenticator);
  const tls = createTlsOptions(properties, servers);
  try {
    return await connect({
      name: "ogawa",
      servers,
      user: properties["store.user"],
      pass: properties["store.password"],
      token: properties["store.token"],
      authenticator,
      tls,
      // Fails over from an unresponsive broker within one lease duration, and reconnects indefinitely.
      timeout: 2000,
      pingInterval: 1000,
      maxPingOut: 2,
      reconnectTimeWait: 250,
      maxReconnectAttempts: -1,
      ignoreAuthErrorAbort: true,
      noEcho: true,
      noAsyncTraces: true,
    });
  } catch (error) {
    throw new OgawaError(
      error instanceof AuthorizationError ? "INVALID_PROPERTY" : "UNAVAILABLE",
      `Cannot connect to NATS at ${servers.join(", ")}: ${getErrorMessage(error)}. Check the store.* properties.`,
    );
  }
}

/** `path` is the value of the property `key`. */
function loadFile<T>(key: string, path: string | undefined, parse: (bytes: Buffer) => T): T | undefined {
  try {
    return path === undefined ? undefined : parse(readFileSync(path));
  } catch (error) {
    throw new OgawaError("INVALID_PROPERTY", `Cannot load ${key} (${path}): ${getErrorMessage(error)}.`);
  }
}

function createAuthenticator(credentials: Buffer): Authenticator {
  const authenticator = credsAuthenticator(credentials);
  // The authenticator parses the file lazily, so this call validates it.
  authenticator();
  return authenticator;
}

function createTlsOptions(properties: ServerProperties, servers: readonly string[]): TlsOptions | undefined {
  // The client receives paths and reads them for each connection, so a renewed certificate needs no restart.
  const [caFile, certFile, keyFile] = (["store.tlsCa", "store.tlsCert", "store.tlsKey"] as const).map((key) =>
    loadFile(key, properties[key], () => properties[key]),
  );
  if (!caFile && !certFile && !servers.some((address) => address.startsWith("tls:"))) return undefined;
  const hosts = servers.map((address) => address.replace(/^\w+:\/\/|:\d+\/?$|[[\]]/g, ""));
  // By default, the client verifies the certificate of a broker with an IP address against "localhost".
  const checkBrokerIdentity = (_host: string, certificate: PeerCertificate): Error | undefined => {
    const mismatches = hosts.map((host) => checkServerIdentity(host, certificate));
    return mismatches.includes(undefined) ? undefined : mismatches[0];
  };
  return { caFile, certFile, keyFile, checkServerIdentity: checkBrokerIdentity } as TlsOptions;
}

import { isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";

/**
 * Replaces a wildcard host in `url` with `clientIp`, this server's address as seen by the broker. Returns undefined if
 * `clientIp` is not local, as behind a proxy, or if the server does not listen on its address family.
 */
export function resolveAdvertisedUrl(url: string, clientIp = ""): string | undefined {
  const resolved = new URL(url);
  if (resolved.hostname !== "0.0.0.0" && resolved.hostname !== "[::]") return url;
  const isLocal = Object.values(networkInterfaces()).some((infos) => infos?.some((info) => info.address === clientIp));
  if (!isLocal || (isIPv6(clientIp) && resolved.hostname === "0.0.0.0")) return undefined;
  resolved.hostname = isIPv6(clientIp) ? `[${clientIp}]` : clientIp;
  return resolved.origin;
}

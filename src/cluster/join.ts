// The only entry point to the NATS client, so that a server without store.url never loads it.
import type { GroupManagerOptions } from "../groups/group-manager.ts";
import { launchRunner } from "../runner/host/runner-process.ts";
import { connectToBroker } from "../store/jetstream/connection.ts";
import { JetStreamStore } from "../store/jetstream/jetstream-store.ts";
import { resolveAdvertisedUrl } from "./advertised-url.ts";
import { ClusterGroupManager } from "./cluster-group-manager.ts";
import { ClusterStateStore } from "./cluster-state-store.ts";
import { retryUntilAvailable } from "./startup-retry.ts";

/** `url` is `server.advertisedUrl` if that is set, and otherwise the listen address. */
export function joinCluster({ home, properties, log }: GroupManagerOptions, url: string): Promise<ClusterGroupManager> {
  return retryUntilAvailable(log, async () => {
    const connection = await connectToBroker(properties);
    try {
      const options = { connection, replicas: properties["store.replicas"], log };
      const store = await JetStreamStore.create(options);
      const stateStore = await ClusterStateStore.open(options, store);
      const resolvedUrl = resolveAdvertisedUrl(url, connection.info?.client_ip);
      if (!resolvedUrl) log.warn(`Other machines cannot reach this server at ${url}. Set server.advertisedUrl.`);
      const context = { home, properties, log, launchRunner, advertisedUrl: resolvedUrl ?? url };
      return await ClusterGroupManager.join(store, stateStore, context);
    } catch (error) {
      await connection.close();
      throw error;
    }
  });
}

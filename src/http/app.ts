import { type FastifyInstance, fastify } from "fastify";
import { fastifyPlugin } from "fastify-plugin";
import { BodyReader } from "./body-reader.ts";
import type { AppContext, AppOptions, AppPlugin } from "./context.ts";
import { accessControl } from "./plugins/access-control.ts";
import { bodyParsing, bodyPassthrough } from "./plugins/body-parsing.ts";
import { clusterForwarding } from "./plugins/cluster-forwarding.ts";
import { errorHandling, sendError } from "./plugins/error-handling.ts";
import { defineResponse } from "./route-schemas.ts";
import { consoleRoutes } from "./routes/console.ts";
import { groupRoutes } from "./routes/groups.ts";
import { monitoringRoutes } from "./routes/monitoring.ts";
import { registrationRoutes } from "./routes/registration.ts";
import { resultRoutes } from "./routes/results.ts";
import { timeRoutes } from "./routes/time.ts";
import { tupleRoutes } from "./routes/tuples.ts";
import { SubscriptionRegistry } from "./subscription-registry.ts";
import { SCHEMA_CONTROLLER } from "./validation.ts";

const OPENAPI_SCHEMA = {
  operationId: "getOpenApi",
  summary: "Get this document",
  response: { 200: defineResponse<object>("An OpenAPI 3.1 document.", { type: "object" }) },
};

/** Creates the REST API and the console. `HttpListener` owns the socket. Closing the app ends all subscriptions. */
export function createApp(options: AppOptions): FastifyInstance {
  const subscriptions = new SubscriptionRegistry(options.properties["server.maxWaitingReaders"]);
  const context: AppContext = { ...options, bodyReader: new BodyReader(options.properties), subscriptions };
  const app = fastify({
    // The router must match a name of any length, so that the handler can reject it with INVALID_NAME.
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: Number.MAX_SAFE_INTEGER },
    frameworkErrors: (error, _request, reply) => sendError(reply, error, options.log),
    schemaController: SCHEMA_CONTROLLER,
  });
  // fastifyPlugin applies a plugin to the enclosing scope. Hooks run in this order.
  for (const plugin of [errorHandling, accessControl, clusterForwarding]) app.register(fastifyPlugin(plugin), context);
  return app.register(fastifyPlugin(allRoutes), context).addHook("preClose", async () => subscriptions.close());
}

const allRoutes: AppPlugin = async (app, context) => {
  app.register(fastifyPlugin(bodyPassthrough), context);
  for (const plugin of [groupRoutes, tupleRoutes, resultRoutes, monitoringRoutes, consoleRoutes])
    app.register(plugin, context);
  app.register(async (scope) => {
    for (const plugin of [fastifyPlugin(bodyParsing), registrationRoutes, timeRoutes]) scope.register(plugin, context);
  });
  let document: Promise<object> | undefined;
  app.get("/openapi.json", { schema: OPENAPI_SCHEMA }, () => {
    // Imported on the first request, to keep @fastify/swagger out of startup.
    document ??= import("./openapi.ts").then(({ createOpenApiDocument }) => createOpenApiDocument(allRoutes, context));
    return document;
  });
};

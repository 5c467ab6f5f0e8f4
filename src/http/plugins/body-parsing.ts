import type { FastifyRequest } from "fastify";
import { getErrorMessage, OgawaError } from "../../common/errors.ts";
import type { Schema } from "../../common/json-schema.ts";
import type { AppPlugin } from "../context.ts";

const JSON_MEDIA_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;

/** The default for all routes: Fastify leaves the body unread, whatever its Content-Type. */
export const bodyPassthrough: AppPlugin = async (app) => {
  app.removeAllContentTypeParsers();
  // Fastify caches a RegExp match, but parses the header again for each request that reaches "*", which is still needed
  // for a body without Content-Type.
  for (const contentType of [/^/, "*"]) app.addContentTypeParser(contentType, (_request, _payload, done) => done(null));
  app.addHook("preParsing", (request: FastifyRequest, _reply, _payload, done) => {
    // Hide a malformed Content-Type, which Fastify would reject with 415. `request.raw.headers` still has it.
    if ("content-type" in request.raw.headers && !request.mediaType) request.headers = { "content-type": undefined };
    done();
  });
};

/** Parses the bodies of the routes in this scope as JSON or text. */
export const bodyParsing: AppPlugin = async (app, { bodyReader }) => {
  // Clients send arbitrary media types, such as curl's default form encoding. Select one that the route declares.
  app.addHook("onRequest", async (request) => {
    const isText = "text/plain" in getContent(request) && !JSON_MEDIA_TYPE.test(request.headers["content-type"] ?? "");
    request.headers = { "content-type": isText ? "text/plain" : "application/json" };
  });
  app.addContentTypeParser("text/plain", (request: FastifyRequest) => bodyReader.readText(request.raw));
  app.addContentTypeParser("application/json", async (request: FastifyRequest) =>
    parseJsonBody(await bodyReader.readText(request.raw), getContent(request)["application/json"].schema),
  );
};

function getContent({ routeOptions }: FastifyRequest): Record<string, { schema: Schema }> {
  return (routeOptions.schema as { body: { content: Record<string, { schema: Schema }> } }).body.content;
}

/** An empty body is an empty object. */
function parseJsonBody(text: string, schema: Schema): unknown {
  try {
    const body = text.trim() === "" ? {} : JSON.parse(text);
    // A double would round an epoch time in nanoseconds, so use its source text. A valid body has no other field.
    for (const key of ["time", "until"]) {
      if (typeof body?.[key] === "number") body[key] = text.slice(text.lastIndexOf(":") + 1).replace(/[\s}]/g, "");
    }
    return body;
  } catch (error) {
    const reason = getErrorMessage(error);
    const line = text.slice(0, Number(/at position (\d+)/.exec(reason)?.[1] ?? 0)).split("\n").length;
    throw new OgawaError("INVALID_BODY", `The request body is not JSON: ${reason}. ${schema.description}`, { line });
  }
}

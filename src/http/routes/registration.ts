import type { GroupSource } from "../../common/api.ts";
import { CHECK_REPLY, GROUP_STATUS } from "../../common/api-schemas.ts";
import { OgawaError } from "../../common/errors.ts";
import { defineObject, type Infer, type Schema, STRING } from "../../common/json-schema.ts";
import type { AppPlugin } from "../context.ts";
import { defineContent, defineFlag, defineQuerystring, defineResponse, defineRoute } from "../route-schemas.ts";

const PROPERTIES: Schema<object> = { type: "object", additionalProperties: { type: ["string", "number", "boolean"] } };
const SOURCE_BODY = defineContent({
  "text/plain": STRING,
  "application/json": defineObject(
    { cql: STRING },
    { properties: PROPERTIES },
    { description: 'Send {"cql": "…", "properties": {"key": "value"}}, or CQL text with another Content-Type.' },
  ),
});
const SOURCE_ERROR_CODES = ["INVALID_QUERY", "INVALID_PROPERTY", "INVALID_FUNCTION"] as const;

const CHECK = defineRoute("checkGroup", "Validate a query file without registering it", {
  body: SOURCE_BODY,
  response: { 200: defineResponse("The columns and the plan of each query.", CHECK_REPLY) },
  errorCodes: SOURCE_ERROR_CODES,
});
const REGISTER = defineRoute("registerGroup", "Register or replace a group", {
  querystring: defineQuerystring({
    start: defineFlag("Start the group if it is new.", true),
    replace: defineFlag("Replace the definition of an existing group."),
  }),
  body: SOURCE_BODY,
  response: {
    200: defineResponse("The group is unchanged or was replaced.", GROUP_STATUS),
    201: defineResponse("The group was created.", GROUP_STATUS),
  },
  errorCodes: [...SOURCE_ERROR_CODES, "GROUP_EXISTS", "INCOMPATIBLE_CHANGE", "TOO_MANY_GROUPS", "DISK_FULL"],
});

/** The routes that accept a query file. */
export const registrationRoutes: AppPlugin = async (app, { manager }) => {
  app.post("/v1/check", CHECK, async ({ body }) => manager.check(toGroupSource(body)));
  app.put("/v1/groups/:group", REGISTER, async ({ params, query, body }, reply) => {
    const { created, status } = await manager.register(params.group, toGroupSource(body), query);
    reply.code(created ? 201 : 200);
    return status;
  });
};

function toGroupSource(body: Infer<typeof SOURCE_BODY>): GroupSource {
  if (typeof body === "string") {
    if (!/^\s*\{/.test(body)) return { cql: body };
    const message = "The request body is JSON, not CQL. Send it with Content-Type: application/json.";
    throw new OgawaError("INVALID_QUERY", message, { line: 1, column: 1 });
  }
  const { cql, properties } = body;
  if (properties === undefined) return { cql };
  // Each property parses its value from text.
  return { cql, properties: Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, `${value}`])) };
}

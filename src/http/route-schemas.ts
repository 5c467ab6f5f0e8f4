// Builders for route schemas, from which Fastify infers the types of a handler's request and response.
import type { FastifySchema } from "fastify";
import { GROUP_STATUS } from "../common/api-schemas.ts";
import { BOOLEAN, defineObject, type Infer, type Schema, type SchemaMap } from "../common/json-schema.ts";

/** Returns the options of a /v1 route, which rejects every query parameter that `schema` does not declare. */
export function defineRoute<const S extends FastifySchema>(id: string, summary: string, schema: S): { schema: S } {
  return { schema: { operationId: id, summary, querystring: defineObject({}), ...schema } };
}

/** Clients may omit every parameter. Those in `withDefaults` have a `default`, so the handler always receives them. */
export const defineQuerystring: typeof defineObject = (withDefaults, optional) =>
  defineObject(withDefaults, optional, { required: [] });

export function defineFlag(description: string, defaultValue = false): Schema<boolean> {
  return { ...BOOLEAN, default: defaultValue, description };
}

/** A request or response body, with one schema per media type. */
export function defineContent<Schemas extends SchemaMap>(schemas: Schemas): Schema<Infer<Schemas[keyof Schemas]>> {
  return { content: Object.fromEntries(Object.entries(schemas).map(([type, schema]) => [type, { schema }])) };
}

export function defineResponse<T>(description: string, schema: Schema<T>, mediaType = "application/json"): Schema<T> {
  return { description, content: { [mediaType]: { schema } } };
}

export function defineEmptyResponse(description: string): { 204: Schema<void> } {
  return { 204: { type: "null", description } };
}

export const STATUS_RESPONSE = { 200: defineResponse("The group's status.", GROUP_STATUS) };

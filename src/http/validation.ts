// The validator and serializer compilers that Fastify applies to route schemas.
import { Ajv, type ErrorObject, type SchemaObject, type ValidateFunction } from "ajv";
import type { FastifySchemaCompiler, FastifyServerOptions } from "fastify";
import { OgawaError } from "../common/errors.ts";
import { formatSuggestion } from "../common/identifiers.ts";

const FIELD_KINDS: Record<string, string> = { querystring: "query parameter", headers: "header", body: "field" };

/** Meta-schema validation is off, because all schemas are built in and it would add 30 ms to startup. */
const ajv = new Ajv({ meta: false, validateSchema: false, allowUnionTypes: true, verbose: true });

const compileValidator: FastifySchemaCompiler<SchemaObject> = ({ schema, httpPart = "" }) => {
  let validate: ValidateFunction | undefined;
  return (data) => {
    validate ??= ajv.compile(schema);
    const value = httpPart === "querystring" ? coerceQuerystring(schema, data) : data;
    if (validate(value)) return { value };
    const reason = formatValidationError((validate.errors as ErrorObject[])[0], httpPart);
    return { error: new OgawaError("INVALID_REQUEST", `${reason} ${schema.description ?? ""}`.trim()) };
  };
};

/**
 * Fastify's default compilers would compile every schema at startup. Its validator also coerces and strips unknown
 * fields, and its serializer silently drops the fields that a response schema omits.
 */
export const SCHEMA_CONTROLLER = {
  compilersFactory: { buildValidator: () => compileValidator, buildSerializer: () => () => JSON.stringify },
} as unknown as FastifyServerOptions["schemaController"];

/** Applies defaults, and converts integers and booleans. Ajv's coercion would accept "0x10" and reject a bare flag. */
function coerceQuerystring({ properties }: SchemaObject, query: Record<string, unknown>): Record<string, unknown> {
  const coerced = { ...query };
  for (const name in properties) {
    const { type, default: defaultValue } = properties[name];
    const text = query[name];
    if (typeof text !== "string") coerced[name] = text ?? defaultValue;
    else if (type === "integer" && /^-?\d+$/.test(text)) coerced[name] = Number(text);
    else if (type === "boolean" && /^(true|false|)$/i.test(text)) coerced[name] = !/^f/i.test(text);
  }
  return coerced;
}

function formatValidationError(error: ErrorObject, httpPart: string): string {
  const { keyword, instancePath, params, data } = error;
  const subject = instancePath ? `The ${FIELD_KINDS[httpPart]} "${instancePath.slice(1, 200)}"` : "The request body";
  if (httpPart === "querystring" && Array.isArray(data)) return `${subject} occurs more than once.`;
  if (keyword === "additionalProperties") {
    const name = params.additionalProperty.slice(0, 100);
    const suggestion = formatSuggestion(name, Object.keys(error.parentSchema?.properties));
    return `Unknown ${FIELD_KINDS[httpPart]} "${name}".${suggestion}`;
  }
  const expected = keyword === "type" ? [params.type].flat().map(describeType) : params.allowedValues;
  const requirement = expected ? `must be ${expected.join(" or ")}` : error.message;
  const isScalar = data === null || typeof data !== "object";
  return `${subject} ${requirement}${isScalar ? `, but is ${JSON.stringify(data).slice(0, 100)}` : ""}.`;
}

function describeType(type: string): string {
  return type === "boolean" ? "true or false" : `${/^[aio]/.test(type) ? "an" : "a"} ${type}`;
}

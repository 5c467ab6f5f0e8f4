// Builders of JSON Schemas that also carry a TypeScript type. Importing TypeBox instead would add 130 ms to startup.

/** A JSON Schema for values of type `T`. `valueType` exists only at compile time. */
export interface Schema<T = unknown> {
  readonly valueType?: T;
  readonly [keyword: string]: unknown;
}

export type Infer<S> = S extends { readonly valueType?: infer T } ? T : never;
export type SchemaMap = Readonly<Record<string, Schema>>;

/** Exported so that .d.ts files do not inline it, which drops comments and adds `undefined` to optional fields. */
export type InferProperties<Properties> = { -readonly [Key in keyof Properties]: Infer<Properties[Key]> };

export const STRING: Schema<string> = { type: "string" };
export const BOOLEAN: Schema<boolean> = { type: "boolean" };
export const COUNT: Schema<number> = { type: "integer", minimum: 0, maximum: Number.MAX_SAFE_INTEGER };

export function defineEnum<const Value extends string>(values: readonly Value[]): Schema<Value> {
  return { type: "string", enum: values };
}

export function defineArray<Item>(items: Schema<Item>): Schema<Item[]> {
  return { type: "array", items };
}

/** An object that has no other properties, unless `keywords` overrides `additionalProperties`. */
export function defineObject<Required extends SchemaMap, Optional extends SchemaMap = Record<never, never>>(
  required: Required,
  optional?: Optional,
  keywords?: object,
): Schema<InferProperties<Required & Partial<Optional>>> {
  const properties = { ...required, ...optional };
  return { type: "object", properties, required: Object.keys(required), additionalProperties: false, ...keywords };
}

// Building blocks for the codecs in this directory, which together define the stored format. A codec spells each
// stored key as a string, so renaming a field leaves the bytes unchanged, and an unmapped field fails compilation.
import { decodeMessagePack, encodeMessagePack } from "../../columnar/serialization.ts";

/** Converts between an in-memory value and the plain data that is stored for it. */
export interface Codec<T> {
  readonly encode: (value: T) => unknown;
  readonly decode: (stored: unknown) => T;
}

type Scalar = string | number | bigint | boolean | null | Uint8Array;

/** A stored key, or a stored key and a codec. Only scalars and arrays of scalars may omit the codec. */
type FieldMapping<T> =
  ([T] extends [Scalar | readonly Scalar[]] ? string : never) | readonly [key: string, codec: Codec<T>];

/** For data that is already in its stored form. */
export function identityCodec<T>(): Codec<T> {
  return { encode: (value) => value, decode: (stored) => stored as T };
}

/** Stores an object as a map with the keys in `mappings`. Undefined fields are omitted. */
export function structCodec<T>(mappings: { [K in keyof Required<T>]: FieldMapping<Required<T>[K]> }): Codec<T> {
  const fields = Object.entries(mappings as Record<string, string | [string, Codec<unknown>]>).map(([name, mapping]) =>
    typeof mapping === "string"
      ? { name, key: mapping, codec: identityCodec() }
      : { name, key: mapping[0], codec: mapping[1] },
  );
  return {
    encode(value: T): unknown {
      const stored: Record<string, unknown> = {};
      for (const { name, key, codec } of fields) {
        const field = value[name as keyof T];
        if (field !== undefined) stored[key] = codec.encode(field);
      }
      return stored;
    },
    decode(stored: unknown): T {
      const value: Record<string, unknown> = {};
      for (const { name, key, codec } of fields) {
        const field = (stored as Record<string, unknown>)[key];
        if (field !== undefined) value[name] = codec.decode(field);
      }
      return value as T;
    },
  };
}

export function arrayCodec<T>(element: Codec<T>): Codec<readonly T[]> {
  return {
    encode: (values) => values.map((value) => element.encode(value)),
    decode: (stored) => (stored as unknown[]).map((item) => element.decode(item)),
  };
}

export function encodeRecord<T>(codec: Codec<T>, value: T): Uint8Array {
  return encodeMessagePack(codec.encode(value));
}

export function decodeRecord<T>(codec: Codec<T>, bytes: Uint8Array): T {
  return codec.decode(decodeMessagePack(bytes));
}

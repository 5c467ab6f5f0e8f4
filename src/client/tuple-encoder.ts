// Encodes tuples as UTF-8 JSON. JSON.stringify rejects bigint, turns NaN into null, and is several times slower.
import * as ascii from "../formats/ascii.ts";
import { writeInteger } from "../formats/integer-writer.ts";

const { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE, createDataView } = ascii;

/** Longer strings are encoded by the built-in functions, which are then faster than a loop. */
const MAX_SHORT_STRING_LENGTH = 64;
/** `reserve` leaves this much free capacity: enough for a short string or an integer, with its punctuation. */
const HEADROOM_BYTES = MAX_SHORT_STRING_LENGTH + 16;
/** The size of the whole output is estimated from this many tuples. */
const SAMPLE_TUPLE_COUNT = 100;
const UTF8_ENCODER = new TextEncoder();

/** The bytes of `"name":` as 32-bit words, so that they are copied four at a time. */
interface EncodedKey {
  readonly name: string;
  readonly words: readonly number[];
  readonly byteLength: number;
}

/**
 * A new buffer per batch would cost more in garbage collection than the encoding does. This is not a `BufferPool`,
 * because the required size is unknown in advance and several batches can be in flight.
 */
const freeBuffers: WeakRef<ArrayBufferLike>[] = [];

export function encodeTuples(tuples: readonly object[]): Uint8Array {
  return new TupleEncoder(new Uint8Array(freeBuffers.pop()?.deref() ?? new ArrayBuffer(1024))).encode(tuples);
}

/** Makes a result of `encodeTuples` available for reuse. Nothing may read `bytes` afterwards. */
export function releaseBuffer(bytes: Uint8Array): void {
  freeBuffers.push(new WeakRef(bytes.buffer));
}

/** Each `write` method takes the offset to write at, and returns the offset after the written bytes. */
class TupleEncoder {
  private view: DataView;
  private capacity: number;
  /** The keys of the previous tuple by index. The next tuple most likely has the same keys. */
  private readonly previousKeys: EncodedKey[] = [];
  private readonly keyCache = new Map<string, EncodedKey>();

  constructor(private bytes: Uint8Array) {
    this.view = createDataView(bytes);
    this.capacity = bytes.length;
  }

  encode(tuples: readonly object[]): Uint8Array {
    let offset = this.writeByte(0, OPEN_ARRAY);
    for (let i = 0; i < tuples.length; i++) {
      const tuple = tuples[i] as Record<string, unknown>;
      if (typeof tuple !== "object" || tuple === null || typeof tuple.toJSON === "function") {
        offset = this.writeGenericValue(offset, tuple);
      } else offset = Array.isArray(tuple) ? this.writeArray(offset, tuple) : this.writeObject(offset, tuple);
      offset = this.writeByte(offset, COMMA);
      // One allocation avoids the copies and page faults of repeated growth.
      if (i === SAMPLE_TUPLE_COUNT) this.reserve(Math.ceil(1.1 * offset * (tuples.length / SAMPLE_TUPLE_COUNT)));
    }
    offset = this.writeClosingBracket(offset, CLOSE_ARRAY);
    return this.bytes.subarray(0, offset);
  }

  private writeArray(startOffset: number, values: readonly unknown[]): number {
    let offset = this.writeByte(startOffset, OPEN_ARRAY);
    for (let i = 0; i < values.length; i++) {
      this.reserve(offset);
      offset = this.writeByte(this.writeValue(offset, values[i]), COMMA);
    }
    return this.writeClosingBracket(offset, CLOSE_ARRAY);
  }

  private writeObject(startOffset: number, tuple: Record<string, unknown>): number {
    const keys = this.previousKeys;
    let offset = this.writeByte(startOffset, OPEN_OBJECT);
    let index = 0;
    for (const name in tuple) {
      const value = tuple[name];
      // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 removes this form from a for-in loop, but not Object.hasOwn
      if (!Object.prototype.hasOwnProperty.call(tuple, name)) continue;
      if (value === undefined || typeof value === "function") continue;
      if (index === keys.length || keys[index].name !== name) keys[index] = this.getEncodedKey(name);
      const { words, byteLength } = keys[index++];
      this.reserve(offset + byteLength);
      const { view } = this;
      for (let i = 0; i < words.length; i++) view.setInt32(offset + 4 * i, words[i], true);
      offset = this.writeByte(this.writeValue(offset + byteLength, value), COMMA);
    }
    return this.writeClosingBracket(offset, CLOSE_OBJECT);
  }

  private getEncodedKey(name: string): EncodedKey {
    const key = this.keyCache.get(name) ?? encodeKey(name);
    this.keyCache.set(name, key);
    return key;
  }

  private writeValue(offset: number, value: unknown): number {
    if (typeof value === "number" && Number.isSafeInteger(value)) return writeInteger(this.view, offset, value);
    return typeof value === "string" ? this.writeString(offset, value) : this.writeGenericValue(offset, value);
  }

  private writeString(startOffset: number, text: string): number {
    if (text.length > MAX_SHORT_STRING_LENGTH) return this.writeJson(startOffset, JSON.stringify(text));
    const { bytes } = this;
    let offset = this.writeByte(startOffset, QUOTE);
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code < SPACE || code > 0x7f || code === QUOTE || code === BACKSLASH)
        return this.writeJson(startOffset, JSON.stringify(text));
      bytes[offset++] = code;
    }
    return this.writeByte(offset, QUOTE);
  }

  private writeGenericValue(offset: number, value: unknown): number {
    if (typeof value === "boolean" || Number.isFinite(value) || value === null)
      return this.writeJson(offset, String(value));
    const jsonValue = toJsonValue((value as { toJSON?(): unknown } | undefined)?.toJSON?.() ?? value);
    if (typeof jsonValue === "string") return this.writeJson(offset, JSON.stringify(jsonValue));
    return this.writeJson(offset, JSON.stringify(value, (_, item) => toJsonValue(item)) ?? "null");
  }

  private writeJson(offset: number, json: string): number {
    this.reserve(offset + 3 * json.length);
    const { bytes } = this;
    if (json.length <= MAX_SHORT_STRING_LENGTH) {
      let i = 0;
      for (; i < json.length && json.charCodeAt(i) < 0x80; i++) bytes[offset + i] = json.charCodeAt(i);
      if (i === json.length) return offset + i;
    }
    return offset + UTF8_ENCODER.encodeInto(json, bytes.subarray(offset)).written;
  }

  private writeByte(offset: number, byte: number): number {
    this.bytes[offset] = byte;
    return offset + 1;
  }

  /** Overwrites the trailing comma, if there is one. */
  private writeClosingBracket(offset: number, bracket: number): number {
    this.reserve(offset);
    return this.writeByte(this.bytes[offset - 1] === COMMA ? offset - 1 : offset, bracket);
  }

  private reserve(endOffset: number): void {
    if (endOffset + HEADROOM_BYTES > this.capacity) this.grow(Math.max(endOffset + HEADROOM_BYTES, 2 * this.capacity));
  }

  private grow(capacity: number): void {
    const newBytes = new Uint8Array(capacity);
    newBytes.set(this.bytes);
    [this.bytes, this.view, this.capacity] = [newBytes, createDataView(newBytes), capacity];
  }
}

function encodeKey(name: string): EncodedKey {
  // The three spaces pad the last word.
  const bytes = UTF8_ENCODER.encode(`${JSON.stringify(name)}:   `);
  const view = createDataView(bytes);
  const words = Array.from({ length: bytes.length >> 2 }, (_, i) => view.getInt32(4 * i, true));
  return { name, words, byteLength: bytes.length - 3 };
}

/** Converts a bigint, NaN or an infinity to a string, which the server accepts for a numeric column. */
function toJsonValue(value: unknown): unknown {
  return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
}

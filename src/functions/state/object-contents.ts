// Reads and writes the direct contents of any value that user code can hold.
import { Hash, Hmac } from "node:crypto";
import { EventEmitter } from "node:events";
import type { DatabaseSync } from "node:sqlite";
import { inspect, types } from "node:util";
import { readPrivateFields, writePrivateField } from "./inspector.ts";
import { findObjectType, type ObjectType, TYPES_BY_TAG } from "./object-types.ts";
import type { Reflection } from "./reflection.ts";

export type Key = string | symbol;
export type Fields = ReadonlyMap<Key, unknown>;

/**
 * - `record`: a plain object, a class instance or a function. A restore updates single fields.
 * - `collection`: an array, a Map or a Set. A restore refills it.
 * - `value`: other serializable data, such as a Date. A restore replaces it.
 * - `opaque`: its contents cannot be restored, but `summary` shows a change.
 * - `resource`: a connection, a logger, a timer or the like. Its contents are not state.
 */
export type Kind = "record" | "collection" | "value" | "opaque" | "resource";

export interface Contents {
  readonly kind: Kind;
  /** The type of the object, or of the built-in class that it extends. */
  readonly type?: ObjectType;
  /** An instance of a class of a package, or of Node. */
  readonly isForeign?: boolean;
  /** What neither `items` nor `fields` show, such as the time of a Date. */
  readonly summary?: string;
  readonly items: readonly unknown[];
  readonly fields: Fields;
  /** For a function: the variables that it shares with enclosing functions. They cannot be assigned. */
  readonly closure?: Fields;
}

const NO_CONTENTS = { items: [], fields: new Map() };
const RESOURCE: Contents = { kind: "resource", ...NO_CONTENTS };
const COLLECTION_TAGS = ["Array", "Map", "Set"];
const RECORD_TAGS = ["Object", "Dictionary"];
const BASE_TYPES = ["Object", "Error", ...COLLECTION_TAGS].map((tag) => TYPES_BY_TAG.get(tag));
/** An event emitter with one of these methods is a stream, a socket, an agent, a logger or a package's client. */
const IO_METHODS = ["connect", "createConnection", "send", "write", "end", "pipe", "unref"];
const INSPECT_OPTIONS = { depth: 8, maxArrayLength: null, maxStringLength: null, sorted: true };

/** Objects of the whole process, which are not state. The loader adds the results of `require`. */
export const sharedObjects = new WeakSet<object>([globalThis, console, performance, process, process.env]);

/** Describes `value` if its purpose is to change, but no change can be detected. */
export function describeUnreadable(value: unknown): string | undefined {
  if (typeof value !== "object" || types.isProxy(value)) return undefined;
  if (types.isGeneratorObject(value) || value instanceof Iterator) return "an iterator";
  return value instanceof Hash || value instanceof Hmac ? "a running hash" : undefined;
}

/** `hasClosure` is false if an earlier call found no closure variables, which saves a slow inspector request. */
export function readContents(object: object, reflection: Reflection, hasClosure = true): Contents {
  if (typeof object === "symbol") return { kind: "opaque", ...NO_CONTENTS };
  if (types.isProxy(object)) return summarize(object, false);
  if (sharedObjects.has(object) || types.isModuleNamespaceObject(object)) return RESOURCE;
  if (typeof object === "function") {
    const closure = hasClosure ? reflection.readClosure(object) : NO_CONTENTS.fields;
    if (!closure) return { kind: "opaque", ...NO_CONTENTS };
    return { kind: "record", items: [], fields: readFields(object, Object.keys(object), reflection), closure };
  }
  const exactType = findObjectType(object);
  const type = exactType ?? findBaseType(object, reflection);
  if (type && !RECORD_TAGS.includes(type.tag)) {
    const keys = (type.getKeys ?? Object.keys)(object);
    const items = [...(type.getItems?.(object, keys) ?? [])];
    const summary = JSON.stringify(type.getHeader?.(object, (other) => items.push(other)));
    const fields = readFields(object, type.getPropertyKeys?.(object, keys) ?? keys, reflection);
    return { kind: COLLECTION_TAGS.includes(type.tag) ? "collection" : "value", type, summary, items, fields };
  }
  const isForeign = !exactType && reflection.isForeign(object);
  if (isForeign && isResource(object)) return RESOURCE;
  if (isForeign && isMemoryDatabase(object)) {
    const changes = object.prepare("SELECT total_changes(), schema_version FROM pragma_schema_version").get();
    return { kind: "opaque", summary: JSON.stringify(changes), ...NO_CONTENTS };
  }
  // The fields of a built-in class are in native code, or are created on first use.
  if (isForeign && hasBuiltInClass(object)) {
    return summarize(object, types.isWeakMap(object) || types.isWeakSet(object));
  }
  const fields = readFields(object, Reflect.ownKeys(object), reflection);
  return { kind: "record", type, isForeign, summary: type ? undefined : summarizeEntries(object), items: [], fields };
}

function hasBuiltInClass({ constructor: objectClass }: object): boolean {
  return objectClass !== Object && Reflect.get(globalThis, objectClass?.name) === objectClass;
}

/** A package's subclass of Map or Set may have overridden any method, so its entries cannot be restored. */
function summarizeEntries(object: object): string | undefined {
  if (types.isMap(object)) return inspect([...Map.prototype.entries.call(object)], INSPECT_OPTIONS);
  return types.isSet(object) ? inspect([...Set.prototype.values.call(object)], INSPECT_OPTIONS) : undefined;
}

/** A fast check for the objects that large tables consist of. If it returns false, `readContents` must decide. */
export function isCertainlyUnchanged(object: object, { kind, type, summary, items, fields }: Contents): boolean {
  let i = 0;
  if (kind === "record" && type) {
    // Reflect.ownKeys takes four times as long as this and getOwnPropertySymbols.
    const keys = Object.getOwnPropertyNames(object);
    for (const [key, value] of fields) {
      // A function may stand for a getter, which must not run.
      if (keys[i++] !== key || typeof value === "function" || !Object.is(Reflect.get(object, key), value)) return false;
    }
    return i === keys.length && Object.getOwnPropertySymbols(object).length === 0;
  }
  if (kind !== "collection" || fields.size > 0 || Object.getPrototypeOf(object) !== type?.prototype) return false;
  // These are the items of an array, followed by any added properties.
  const values = Object.values(object);
  const isNextItem = (value: unknown): boolean => Object.is(value, items[i++]);
  if (Array.isArray(object)) return object.length === Number(summary) && values.every(isNextItem) && i === items.length;
  if (object instanceof Map) {
    for (const [key, value] of object) if (!isNextItem(key) || !isNextItem(value)) return false;
  } else if (!(object as Set<unknown>).values().every(isNextItem)) return false;
  return values.length === 0 && i === items.length;
}

function summarize(object: object, showHidden: boolean): Contents {
  return { kind: "opaque", summary: inspect(object, { ...INSPECT_OPTIONS, showHidden }), ...NO_CONTENTS };
}

/** Other event emitters, such as caches and queues, hold data. */
export function isConnection(object: object): boolean {
  const isEmitter = object instanceof EventEmitter || object instanceof EventTarget || "emit" in object;
  return isEmitter && IO_METHODS.some((name) => name in object);
}

/** Timers have `unref`. */
function isResource(object: object): boolean {
  const isBuiltInEmitter = object instanceof EventTarget && hasBuiltInClass(object);
  return isBuiltInEmitter || isConnection(object) || "unref" in object || types.isPromise(object);
}

function isMemoryDatabase(object: object): object is DatabaseSync {
  const database = object as DatabaseSync;
  return Symbol.for("sqlite-type") in object && database.isOpen && database.location() === null;
}

/** Returns the type that the user's class of `object` extends, or undefined if it is not serializable. */
function findBaseType(object: object, reflection: Reflection): ObjectType | undefined {
  let prototype = Object.getPrototypeOf(object);
  while (reflection.isUserClass(prototype)) prototype = Object.getPrototypeOf(prototype);
  return BASE_TYPES.find((type) => type?.prototype === prototype);
}

function readFields(object: object, keys: readonly Key[], reflection: Reflection): Fields {
  const fields = new Map<Key, unknown>();
  for (const key of keys) {
    const descriptor = Object.getOwnPropertyDescriptor(object, key);
    fields.set(key, descriptor?.get ?? descriptor?.value);
  }
  const accessors = reflection.getAccessors(object);
  if (needsInspector(object, reflection)) for (const [key, value] of readPrivateFields(object)) fields.set(key, value);
  for (const [key, [getValue]] of accessors ?? []) fields.set(key, getValue(object));
  return fields;
}

/** Whether the class of `object`, or a superclass, may have #private fields that instrumentation has not reached. */
function needsInspector(object: object, reflection: Reflection): boolean {
  if (typeof object === "function" || findObjectType(object)) return false;
  return !reflection.getAccessors(object) || !findBaseType(object, reflection);
}

/** A #private field or a module variable that the code does not declare is ignored. */
export function writeField(object: object, key: Key, value: unknown, reflection: Reflection): void {
  const accessor = reflection.getAccessors(object)?.get(key as string);
  if (accessor) return void accessor[1](object, value);
  if (object === reflection.module) return;
  if (typeof key === "string" && key.startsWith("#") && !findObjectType(object)) {
    if (needsInspector(object, reflection) && readPrivateFields(object).has(key)) writePrivateField(object, key, value);
    return;
  }
  const attributes = Object.hasOwn(object, key) ? {} : { enumerable: true, writable: true, configurable: true };
  Object.defineProperty(object, key, { value, ...attributes });
}

/** Calls no method of `object`, which a subclass may have overridden. `summary` has the length of an array. */
export function writeItems(object: object, type: ObjectType, items: unknown[], summary: string | undefined): void {
  if (object instanceof Map) Map.prototype.clear.call(object);
  else if (object instanceof Set) Set.prototype.clear.call(object);
  else if (Array.isArray(object)) {
    object.length = 0;
    object.length = Number(summary);
  }
  type.addItems?.(object, items);
}

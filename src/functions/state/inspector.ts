// Uses V8's inspector for what instrumentation does not reach: closures, and the #private fields of unbundled classes.
// The session is in this thread, so it opens no port, and its requests complete synchronously.
import type { Runtime, Session } from "node:inspector";

type Property = Pick<Runtime.PropertyDescriptor, "name" | "value">;
type Properties = Partial<Record<"result" | "internalProperties" | "privateProperties", Property[]>>;

const EXCHANGE_KEY = "ogawa.inspector";
const EXCHANGE = `globalThis[Symbol.for("${EXCHANGE_KEY}")]`;
const OBJECT_GROUP = "ogawa";
/** Passes values to and from inspector expressions. */
const exchange: { object?: object; value?: unknown } = {};
const prototypesWithoutPrivateFields = new WeakSet<object>();
let session: Session | undefined;

function sendRequest<T>(method: string, parameters: object): T {
  if (!session) {
    Object.defineProperty(globalThis, Symbol.for(EXCHANGE_KEY), { value: exchange, configurable: true });
    session = new (process.getBuiltinModule("node:inspector").Session)();
    session.connect();
  }
  let response: unknown;
  session.post(method, { objectGroup: OBJECT_GROUP, ...parameters }, (error, result) => (response = error ?? result));
  if (Error.isError(response)) throw response;
  return response as T;
}

function getProperties(remote: Runtime.RemoteObject | undefined): Properties {
  return sendRequest("Runtime.getProperties", { objectId: remote?.objectId, ownProperties: true });
}

/** Returns the values of the properties that `selectProperties` finds from those of `object`. */
function readProperties(object: object, selectProperties: (own: Properties) => Property[]): Map<string, unknown> {
  exchange.object = object;
  try {
    const { result } = sendRequest<Runtime.EvaluateReturnType>("Runtime.evaluate", {
      expression: `${EXCHANGE}.object`,
    });
    const properties = selectProperties(getProperties(result)).filter(({ value }) => value);
    sendRequest("Runtime.callFunctionOn", {
      objectId: result.objectId,
      functionDeclaration: `(...values) => { ${EXCHANGE}.value = values; }`,
      arguments: properties.map(({ value }) => value),
    });
    return new Map(properties.map(({ name }, i) => [name, (exchange.value as unknown[])[i]]));
  } finally {
    sendRequest("Runtime.releaseObjectGroup", {});
  }
}

/** Returns the variables of the functions and blocks that enclose `closure`, but not those of its module. */
export function readClosure(closure: object): Map<string, unknown> {
  return readProperties(closure, ({ internalProperties }) => {
    const scopes = getProperties(internalProperties?.find(({ name }) => name === "[[Scopes]]")?.value).result ?? [];
    return scopes
      .filter(({ value }) => /^(Closure|Block|Catch)/.test(value?.description ?? ""))
      .flatMap(({ value }) => getProperties(value).result ?? [])
      .reverse();
  });
}

export function readPrivateFields(instance: object): Map<string, unknown> {
  const prototype = Object.getPrototypeOf(instance);
  if (prototypesWithoutPrivateFields.has(prototype)) return new Map();
  const fields = readProperties(instance, ({ privateProperties = [] }) => privateProperties);
  if (fields.size === 0) prototypesWithoutPrivateFields.add(prototype);
  return fields;
}

export function writePrivateField(object: object, name: string, value: unknown): void {
  Object.assign(exchange, { object, value });
  // REPL mode allows a #private name outside its class. It reports errors asynchronously, so the field is read back.
  sendRequest("Runtime.evaluate", {
    expression: `void (${EXCHANGE}.object.${name} = ${EXCHANGE}.value)`,
    replMode: true,
  });
  if (!Object.is(readPrivateFields(object).get(name), value)) {
    throw new Error(`${name} cannot be assigned, because both a class and its superclass declare it.`);
  }
}

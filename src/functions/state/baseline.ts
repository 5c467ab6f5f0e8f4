import { inspect, types } from "node:util";
import {
  type Contents,
  describeUnreadable,
  type Fields,
  isCertainlyUnchanged,
  isConnection,
  type Key,
  readContents,
  sharedObjects,
} from "./object-contents.ts";
import { isReference } from "./object-types.ts";
import type { Reflection } from "./reflection.ts";

/** A field's key, or else the index of an item or the name of a closure variable. */
interface Edge {
  readonly parent: BaselineObject;
  readonly key: Key | number;
  readonly isClosureVariable?: boolean;
}

/** An object, a function or a symbol that existed before the first call. */
export interface BaselineObject {
  readonly object: object;
  readonly contents: Contents;
  /** The references to it. The first one is on its path. */
  readonly edges: Edge[];
  /** The outermost instance of a package's class on its path. */
  readonly foreignOwner: object | undefined;
}

/** The objects that differ from the baseline or lead to one that does, with the keys on the way. */
export type Changes = Map<BaselineObject, Set<Key | number>>;

// Reading an object, and an inspector request or a summary, take about as long as comparing this many values.
const OBJECT_COST = 20;
const INSPECTOR_COST = 200;

/**
 * A shallow copy of each object that is reachable from `roots` after the constructor and `initialize()`. A restart
 * recreates those objects, so a checkpoint needs only what has changed since.
 */
export class Baseline {
  readonly objects = new Map<object, BaselineObject>();
  /** Roughly the number of values that `findChanges` compares. */
  comparisonCost = 0;
  /** Packages' objects that hold `performance`, as caches with expiry do. Its times are process-local. */
  readonly #clockOwners = new Set<object>();
  #firstUnreadable: BaselineObject | undefined;

  constructor(
    private readonly roots: object,
    private readonly reflection: Reflection,
  ) {
    // Packages are visited last, so that an object which the user's code shares with one has the user's path.
    const queues: BaselineObject[][] = [[this.#add(roots)], []];
    for (const queue of queues) {
      for (const parent of queue) {
        const visit = (child: unknown, edge: Edge): void => {
          if (!isReference(child)) return;
          if (child === performance && parent.foreignOwner) this.#clockOwners.add(parent.foreignOwner);
          const known = this.objects.get(child);
          if (known) return void known.edges.push(edge);
          const added = this.#add(child, edge);
          (added.foreignOwner ? queues[1] : queue).push(added);
        };
        const { items, fields, closure = [] } = parent.contents;
        for (const [key, child] of fields) visit(child, { parent, key });
        for (const [key, child] of closure) visit(child, { parent, key, isClosureVariable: true });
        for (const [key, child] of items.entries()) visit(child, { parent, key });
      }
    }
  }

  #add(object: object, edge?: Edge): BaselineObject {
    const contents = readContents(object, this.reflection);
    const { items, fields, closure, summary = "", isForeign } = contents;
    const foreignOwner = edge?.parent.foreignOwner ?? (isForeign ? object : undefined);
    const added = { object, contents, edges: edge ? [edge] : [], foreignOwner };
    this.objects.set(object, added);
    if (!foreignOwner && describeUnreadable(object)) this.#firstUnreadable ??= added;
    this.comparisonCost += OBJECT_COST + items.length + fields.size + summary.length / 8;
    if (closure?.size || isForeign || (contents.kind === "opaque" && summary)) this.comparisonCost += INSPECTOR_COST;
    return added;
  }

  /** Returns the current contents. */
  readContents({ object, contents }: BaselineObject): Contents {
    const isConstant = contents.kind === "opaque" && contents.summary === undefined;
    if (isConstant) return contents;
    const current = readContents(object, this.reflection, !!contents.closure?.size);
    const renewed = [...contents.fields].filter(([key, value]) => this.#isRenewed(value, current.fields.get(key)));
    return renewed.length === 0 ? current : { ...current, fields: new Map([...current.fields, ...renewed]) };
  }

  /** A restart recreates a connection, a timer or a promise chain, so a replacement for it is not a change. */
  #isRenewed(original: unknown, current: unknown): boolean {
    if (original === current || !isReference(current) || this.objects.has(current)) return false;
    if (this.objects.get(original as object)?.contents.kind !== "resource") return false;
    // The result of a promise may be state.
    if (types.isPromise(current)) return /^Promise {\s+(undefined|<pending>)/.test(inspect(current, { depth: 0 }));
    return readContents(current, this.reflection, false).kind === "resource";
  }

  /** Calls `reject` for a change that a restore cannot repeat. */
  findChanges(reject: (path: string, description: string) => never): Changes {
    const unreadable = this.#firstUnreadable;
    if (unreadable) reject(formatPath(unreadable), describeUnreadable(unreadable.object) as string);
    const changes: Changes = new Map();
    const clients = new Map<object, boolean>();
    const isInClient = ({ foreignOwner }: BaselineObject): boolean =>
      !!foreignOwner && clients.getOrInsertComputed(foreignOwner, (owner) => this.#holdsConnection(owner));
    for (const original of this.objects.values()) {
      const { object, contents, foreignOwner } = original;
      if (contents.kind === "resource" || isCertainlyUnchanged(object, contents)) continue;
      const current = this.readContents(original);
      const variable = findChangedKey(contents.closure, current.closure);
      if (variable === undefined && hasEqualContents(contents, current)) continue;
      if (isInClient(original)) continue;
      if (foreignOwner && this.#clockOwners.has(foreignOwner)) {
        reject(
          formatPath(this.objects.get(foreignOwner) as BaselineObject),
          "a changing object with a process-local clock",
        );
      }
      if (variable !== undefined) reject(formatPath(original), `a closure whose variable ${String(variable)} changes`);
      if (contents.kind === "opaque" || (!contents.type && contents.summary !== current.summary)) {
        reject(formatPath(original), `a changing ${object.constructor?.name ?? "object"}`);
      }
      changes.set(original, new Set());
    }
    for (const changed of changes.keys()) {
      // A root is never replaced, so other references to it stay valid.
      const isRoot = changed.edges[0]?.parent.object === this.roots;
      for (const { parent, key, isClosureVariable } of isRoot ? changed.edges.slice(0, 1) : changed.edges) {
        if (isInClient(parent)) continue;
        if (isClosureVariable && changed.contents.kind === "value") {
          reject(formatPath(parent), `a closure whose variable ${String(key)} changes`);
        }
        changes.getOrInsert(parent, new Set()).add(key);
      }
    }
    return changes;
  }

  /** Tells a package's client, which manages its own connections, from a package's data structure. */
  #holdsConnection(owner: object): boolean {
    const reached = new Set([owner]);
    for (const object of reached) {
      const original = this.objects.get(object);
      if ((original && !original.foreignOwner) || sharedObjects.has(object) || typeof object === "function") continue;
      const { kind, items, fields } = readContents(object, this.reflection, false);
      if (kind === "resource" && isConnection(object)) return true;
      // A client that is reconnecting may hold its connection only in the baseline.
      const children = [...items, ...fields.values(), ...(original?.contents.fields.values() ?? [])];
      for (const child of children) if (isReference(child)) reached.add(child);
    }
    return false;
  }
}

function hasEqualContents(original: Contents, current: Contents): boolean {
  return (
    original.summary === current.summary &&
    original.items.length === current.items.length &&
    original.items.every((item, i) => Object.is(item, current.items[i])) &&
    original.fields.size === current.fields.size &&
    findChangedKey(original.fields, current.fields) === undefined
  );
}

function findChangedKey(original: Fields | undefined, current: Fields | undefined): Key | undefined {
  return current?.keys().find((key) => !original?.has(key) || !Object.is(original.get(key), current.get(key)));
}

/** Returns the keys that lead from the roots to `object`, such as `.this.items[0]`. */
export function formatPath(object: BaselineObject): string {
  let path = "";
  for (let [edge] = object.edges; edge; [edge] = edge.parent.edges) {
    path = (typeof edge.key === "number" ? `[${edge.key}]` : `.${String(edge.key)}`) + path;
  }
  return path;
}

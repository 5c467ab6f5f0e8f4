import { hash } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Baseline, BaselineObject } from "./baseline.ts";
import { isReference } from "./object-types.ts";

/** Stored format: how another process finds the object of a baseline that it has recreated. */
export interface BaselineId {
  /** A hash of the object's path. */
  readonly id: string;
  /** An index identifies an item poorly, so this covers the primitives of the items on the path. */
  readonly checksum: number;
}

/** Identifies the objects of a baseline. It is built on first use, because a class without changes needs none. */
export class BaselineIndex {
  readonly #ids = new Map<BaselineObject, BaselineId>();
  readonly #objectsById = new Map<string, BaselineObject>();

  constructor(baseline: Baseline) {
    for (const original of baseline.objects.values()) {
      const { parent, key } = original.edges[0] ?? {};
      const parentId = this.#ids.get(parent);
      let id = hash("sha1", `${parentId?.id}/${parent ? getPathStep(original) : ""}`, "base64").slice(0, 16);
      while (this.#objectsById.has(id)) id += "'";
      let checksum = parentId?.checksum ?? 0;
      if (typeof key === "number" && parent.contents.type?.tag !== "Map") {
        const { items, fields, summary = "" } = original.contents;
        checksum = crc32(
          summary + [...items, ...fields.values()].filter((value) => !isReference(value)).join(),
          checksum,
        );
      }
      this.#ids.set(original, { id, checksum });
      this.#objectsById.set(id, original);
    }
  }

  getId(original: BaselineObject): BaselineId {
    return this.#ids.get(original) as BaselineId;
  }

  findObject(id: string): BaselineObject | undefined {
    return this.#objectsById.get(id);
  }
}

/** Returns the field name, Map key or index under which the parent holds the object. */
function getPathStep({ edges: [{ parent, key }] }: BaselineObject): string {
  if (typeof key !== "number") return String(key).replace(/^#/, "");
  const { type, items } = parent.contents;
  const hasPrimitiveKey = type?.tag === "Map" && key % 2 === 1 && !isReference(items[key - 1]);
  return String(hasPrimitiveKey ? items[key - 1] : key);
}

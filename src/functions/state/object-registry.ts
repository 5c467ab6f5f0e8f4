import { randomUUID } from "node:crypto";

/** Stored format: identifies the objects of one query's state, by their id in it. 0 stands for a baseline object. */
export interface ObjectSerials {
  readonly registryId: string;
  readonly serials: readonly number[];
}

/**
 * Queries that call the same file each save its module variables. This keeps an object that several of them have saved
 * from being restored as separate copies.
 */
export class ObjectRegistry {
  queryCount = 0;
  readonly #id = randomUUID();
  readonly #serials = new WeakMap<object, number>();
  #lastSerial = 0;
  /** By the id of the registry that saved them, and then by serial. */
  readonly #restored = new Map<string, Map<number, object>>();

  /** `objects` has undefined for each object that needs no serial. */
  assignSerials(objects: readonly (object | undefined)[]): ObjectSerials {
    const getSerial = (object: object): number => this.#serials.getOrInsertComputed(object, () => ++this.#lastSerial);
    return { registryId: this.#id, serials: objects.map((object) => (object ? getSerial(object) : 0)) };
  }

  /** Returns, by id, the objects that other queries have restored already. */
  findRestored({ registryId, serials }: ObjectSerials): (object | undefined)[] {
    const restored = this.#restored.get(registryId);
    return serials.map((serial) => restored?.get(serial));
  }

  addRestored({ registryId, serials }: ObjectSerials, objects: readonly (object | undefined)[]): void {
    const restored = this.#restored.getOrInsert(registryId, new Map());
    for (const [id, serial] of serials.entries()) if (serial > 0) restored.set(serial, objects[id] as object);
  }

  /** Call it when all queries are restored, so that their objects can be collected. */
  releaseRestored(): void {
    this.#restored.clear();
  }
}

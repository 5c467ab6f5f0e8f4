// Access to the parts of user code that JavaScript hides: #private fields, module variables and closures.
import { readClosure } from "./inspector.ts";
import { ObjectRegistry } from "./object-registry.ts";

export type Accessor = readonly [get: (object: object) => unknown, set: (object: object, value: unknown) => void];
type NamedAccessors = readonly (readonly [name: string, accessor: Accessor])[];
type AnyClass = new (...args: unknown[]) => object;

/** What checkpoints need to know about the code of one function file. */
export interface Reflection {
  /** The object whose `getAccessors` are the module variables. */
  readonly module: object;
  readonly registry: ObjectRegistry;
  /** Returns the fields of `object` that are not properties, or undefined if only the inspector can find them. */
  getAccessors(object: object): ReadonlyMap<string, Accessor> | undefined;
  /** Returns the variables of enclosing functions, if `userFunction` is declared in the user's files. */
  readClosure(userFunction: object): ReadonlyMap<string, unknown> | undefined;
  /** Whether the user's files declare the class of `prototype`. */
  isUserClass(prototype: object): boolean;
  /** Whether `instance` may be a package's client, whose changes are not state. */
  isForeign(instance: object): boolean;
  /** Returns the argument for `createInstance`, or undefined if `object` cannot be recreated. */
  getClassName(object: object): string | undefined;
  /** Returns an instance whose fields are yet to be restored, or undefined if the code has no such class. */
  createInstance(className: string): object | undefined;
  /** Whether `createInstance` recreates `value`, the field `key` of `object`. */
  isRecreatedField(object: object, key: string | symbol, value: unknown): boolean;
  /** Evaluates the files that are otherwise evaluated on first use, which would overwrite their restored variables. */
  evaluateLazyFiles(): Promise<unknown>;
}

interface ClassDeclaration {
  readonly name: string;
  readonly hasConstructor: boolean;
  /** The fields whose initializer is a function expression. */
  readonly functionFields: readonly string[];
}

/** Includes what it inherits from the user's other classes. */
interface UserClass extends ClassDeclaration {
  readonly type: AnyClass;
  readonly accessors: ReadonlyMap<string, Accessor>;
}

const MAX_PARAMETER_COUNT = 32;
/** Satisfies any destructuring pattern in a constructor's parameters. */
const ANY_ARGUMENT: object = new Proxy(Object.create(null), {
  get: (_target, key) => (key === Symbol.iterator ? () => ANY_ARGUMENTS.values() : ANY_ARGUMENT),
});
const ANY_ARGUMENTS: readonly object[] = Array(MAX_PARAMETER_COUNT).fill(ANY_ARGUMENT);

/** The reflection of a bundle. The code that bundling/instrumenter.ts inserts calls the `register` methods. */
export class BundleReflection implements Reflection {
  readonly module = {};
  readonly registry = new ObjectRegistry();
  /** Read by instrumented constructors and field initializers. */
  isRestoring = false;
  /** The instrumented bundle. */
  code = "";
  #lazyFiles: readonly (() => unknown)[] = [];
  readonly #classesByName = new Map<string, UserClass>();
  readonly #classesByPrototype = new WeakMap<object, UserClass>();
  readonly #staticAccessors = new WeakMap<object, ReadonlyMap<string, Accessor>>();
  readonly #isUserSource = new Map<string, boolean>();

  registerModule(variables: NamedAccessors, lazyFiles: readonly (() => unknown)[]): void {
    this.#staticAccessors.set(this.module, new Map(variables));
    this.#lazyFiles = lazyFiles;
  }

  registerClass(
    userClass: AnyClass,
    { name, hasConstructor, functionFields }: ClassDeclaration,
    privateFields: NamedAccessors,
    staticPrivateFields: NamedAccessors,
  ): void {
    const superclass = this.#getClass(userClass.prototype);
    const accessors = new Map(superclass?.accessors);
    for (let [key, accessor] of privateFields) {
      // A subclass may reuse the name of an inherited #private field.
      while (accessors.has(key)) key += "'";
      accessors.set(key, accessor);
    }
    this.#staticAccessors.set(userClass, new Map(staticPrivateFields));
    const registered: UserClass = {
      type: userClass,
      name,
      accessors,
      hasConstructor: hasConstructor || !!superclass?.hasConstructor,
      functionFields: [...(superclass?.functionFields ?? []), ...functionFields],
    };
    this.#classesByPrototype.set(userClass.prototype, registered);
    this.#classesByName.getOrInsert(name, registered);
  }

  #getClass(object: object): UserClass | undefined {
    return this.#classesByPrototype.get(Object.getPrototypeOf(object));
  }

  getAccessors(object: object): ReadonlyMap<string, Accessor> | undefined {
    return this.#staticAccessors.get(object) ?? this.#getClass(object)?.accessors;
  }

  readClosure(userFunction: object): ReadonlyMap<string, unknown> | undefined {
    const source = Function.prototype.toString.call(userFunction);
    const isUserFunction = this.#isUserSource.getOrInsertComputed(source, () => this.code.includes(source));
    return isUserFunction ? readClosure(userFunction) : undefined;
  }

  isUserClass(prototype: object): boolean {
    return this.#classesByPrototype.has(prototype);
  }

  isForeign(instance: object): boolean {
    return !this.#getClass(instance);
  }

  getClassName(object: object): string | undefined {
    const userClass = this.#getClass(object);
    // A restore could not tell apart the classes from repeated evaluations of one class expression.
    return userClass && this.#classesByName.get(userClass.name) === userClass ? userClass.name : undefined;
  }

  createInstance(className: string): object | undefined {
    const userClass = this.#classesByName.get(className);
    if (!userClass) return undefined;
    this.isRestoring = true;
    try {
      // An implicit constructor would pass the arguments to a built-in superclass.
      return new userClass.type(...(userClass.hasConstructor ? ANY_ARGUMENTS : []));
    } finally {
      this.isRestoring = false;
    }
  }

  isRecreatedField(object: object, key: string | symbol, value: unknown): boolean {
    // Only a field's initializer names a function after the field.
    return typeof value === "function" && value.name === key && !!this.#getClass(object)?.functionFields.includes(key);
  }

  evaluateLazyFiles(): Promise<unknown> {
    return Promise.allSettled(this.#lazyFiles.map((evaluateFile) => Promise.try(evaluateFile)));
  }
}

/**
 * Returns the reflection of a class that is not bundled, for `testFunction`. Its module is never reloaded, so module
 * variables need no checkpoint. Instances cannot be created without their constructor, so the saved ones are reused.
 */
export function createTestReflection(userClass: object): Reflection {
  const instances: object[] = [];
  const indexes = new Map<object, number>();
  return {
    module: {},
    registry: new ObjectRegistry(),
    getAccessors: () => undefined,
    readClosure: () => undefined,
    isUserClass: ({ constructor: type }) =>
      /^class\b/.test(String(type)) && Reflect.get(globalThis, type.name) !== type,
    isForeign: (instance) => instance.constructor !== userClass,
    getClassName: (object) => String(indexes.getOrInsertComputed(object, () => instances.push(object) - 1)),
    createInstance: (className) => instances[Number(className)],
    isRecreatedField: (_object, key, value) => typeof value === "function" && value.name === key,
    evaluateLazyFiles: async () => {},
  };
}

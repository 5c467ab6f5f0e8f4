/**
 * Compiles generated JavaScript. User-supplied values and helper functions must be passed through `addConstant`, never
 * interpolated, which rules out code injection.
 */
export class CodeBuilder {
  readonly #names = new Map<unknown, string>();

  /** Returns a name by which the generated source can refer to `value`. */
  addConstant(value: unknown): string {
    return this.#names.getOrInsert(value, `$${this.#names.size}`);
  }

  /** Executes `body` as a function body, and returns its result. */
  build<T>(body: string): T {
    const constants = [...this.#names.values()].map((name, i) => `const ${name} = constants[${i}];`).join("");
    return new Function("constants", `"use strict";${constants}\n${body}`)([...this.#names.keys()]);
  }
}

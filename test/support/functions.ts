// Groups with one small function, for end-to-end tests.
import type { TestServer } from "./server.ts";

export const NO_LINGER = "SET querygroup.batchLinger = off;";

/** `body` can use `inputs`, `ts`, and `v`: the last value of the first input's first tuple. */
export const createFunctionSource = (body: string, members = "state = null;") => `export default class {
  ${members}
  executeStreamFunc(inputs, ts) {
    const v = inputs[0][0]?.at(-1);
    ${body}
  }
}`;

/** Streams `s` and `r`, and a query `q` that calls the function in `file`. */
export const createCallCql = (
  file: string,
  { head = NO_LINGER, returns = "n INT", inputs = "s", tail = "" } = {},
) => `${head}
  REGISTER STREAM s (ts TIMESTAMP, v INT); REGISTER STREAM r (ts TIMESTAMP, v INT);
  REGISTER FUNCTION test.f RETURNS (${returns}) FROM '${file}.ts';
  REGISTER QUERY q $*test.f(${inputs}); ${tail}`;

/** Writes the function under the group's name, and registers or replaces the group. */
export function registerFunctionBody(
  server: TestServer,
  name: string,
  body: string,
  { members, ...options }: Parameters<typeof createCallCql>[1] & { members?: string } = {},
) {
  server.writeFile(`functions/${name}.ts`, createFunctionSource(body, members));
  return server.register(name, createCallCql(name, options), "?replace=true");
}

/** Registers a group that calls the function with the source text `code`. */
export function registerFunctionSource(
  server: TestServer,
  name: string,
  code: string,
  returns?: string,
  tail?: string,
) {
  return server.writeFile(`functions/${name}.ts`, code).register(name, createCallCql(name, { returns, tail }));
}

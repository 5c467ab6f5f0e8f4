export type * from "../common/api.ts";
export { ApiError } from "./api-error.ts";
export * from "./client.ts";
export type { Row } from "./row-parser.ts";
export type { Tally } from "./tally.ts";
export type { Connection, RetryOptions } from "./transport.ts";

// The package's entry point. Functions import it in the runner process, so it must load few modules.

export * from "./client/index.ts";
export type { StreamFunction, Tuple, TupleValue } from "./functions/stream-function.ts";
export { type Columns, type FunctionTester, type TestOptions, testFunction } from "./functions/testing.ts";
export { Decimal } from "./types/decimal.ts";
export { Timestamp } from "./types/temporal/timestamp.ts";

import { bindStatements } from "./binder/statements.ts";
import { CqlError, toInvalidQueryError } from "./cql-error.ts";
import { checkLimit } from "./limits.ts";
import type { FunctionDefinition, LogicalPlan, TimeZoneSelector } from "./logical-plan.ts";
import { parseStatements } from "./parser/parse.ts";

export interface PlanOptions {
  readonly selectTimeZone?: TimeZoneSelector;
  /** A stored group must open, so its file is exempt from the checks that an earlier release did not make. */
  readonly isStored?: boolean;
}

/**
 * Parses and binds a query file, or throws INVALID_QUERY. A REGISTER FUNCTION in `file` overrides a definition of the
 * same name in `functions`. Yields between statements, since a large file takes most of a second.
 */
export function* createLogicalPlan(
  file: string,
  functions: readonly FunctionDefinition[],
  { selectTimeZone = () => "UTC", isStored = false }: PlanOptions = {},
): Generator<void, LogicalPlan> {
  const text = file.replace(/^\ufeff/, "");
  try {
    checkLimit("textBytes", Buffer.byteLength(text), 0);
    const statements = yield* parseStatements(text, isStored);
    return yield* bindStatements(statements, text, functions, selectTimeZone, isStored);
  } catch (error) {
    throw error instanceof CqlError ? toInvalidQueryError(error, text) : error;
  }
}

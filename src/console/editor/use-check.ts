import { useEffect, useState } from "preact/hooks";
import type { CheckReply, GroupSource } from "../../client/index.ts";
import { getErrorMessage } from "../../common/errors.ts";
import { sleep } from "../../common/retry.ts";
import { createClient, hasErrorCode } from "../api-client.ts";
import type { SourceLocation } from "./tokenizer.ts";

const DEBOUNCE_MS = 300;

export interface CheckResult {
  /** The CQL that was checked. The user may have edited it since. */
  cql?: string;
  reply?: CheckReply;
  error?: { message: string; location?: SourceLocation };
}

/** If `signal` aborts during the debounce delay, no request is sent. */
async function checkSource(source: GroupSource, signal: AbortSignal): Promise<CheckResult> {
  try {
    await sleep(DEBOUNCE_MS, signal);
    return { reply: await createClient().check(source, { signal }) };
  } catch (error) {
    const isSourceError = hasErrorCode(error, "INVALID_QUERY", "INVALID_PROPERTY", "INVALID_FUNCTION");
    const { line, column } = isSourceError ? error.details : {};
    const location = typeof line === "number" && typeof column === "number" ? { line, column } : undefined;
    return { error: { message: getErrorMessage(error), location } };
  }
}

/** Validates `source` on the server whenever the user pauses typing. */
export function useCheck(source: GroupSource): CheckResult {
  const [check, setCheck] = useState<CheckResult>({});
  useEffect(() => {
    if (source.cql.trim() === "") return setCheck({});
    const controller = new AbortController();
    void checkSource(source, controller.signal).then((result) => {
      if (!controller.signal.aborted) setCheck({ cql: source.cql, ...result });
    });
    return () => controller.abort();
  }, [source]);
  return check;
}

import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { getErrorMessage } from "../../common/errors.ts";

export interface ActionResult {
  /** `pending` marks a progress report of an action that is still running. */
  status: "success" | "warning" | "error" | "pending";
  message: string;
}

/** Provides the function that displays a result. Unless the result is `pending`, it first reloads the groups. */
export const ShowResultContext = createContext<(result: ActionResult | undefined) => Promise<void>>(async () => {});

type Action = (onProgress: (message: string) => void) => Promise<ActionResult | undefined>;

/** Runs one user action at a time, and displays its progress and its result or error. */
export function useAction(): { isBusy: boolean; runAction: (action: Action) => Promise<void> } {
  const showResult = useContext(ShowResultContext);
  const [isBusy, setBusy] = useState(false);
  async function runAction(action: Action): Promise<void> {
    if (isBusy) return;
    setBusy(true);
    const result = action((message) => showResult({ status: "pending", message }));
    await showResult(await result.catch((error) => ({ status: "error" as const, message: getErrorMessage(error) })));
    setBusy(false);
  }
  return { isBusy, runAction };
}

import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { ActionResult } from "../hooks/use-action.ts";

const SUCCESS_TIMEOUT_MS = 6000;

/** Displays the result of the last action. A success closes automatically, and anything else stays until closed. */
export function Toast({ result, onClose }: { result?: ActionResult; onClose: () => void }): VNode {
  // useEffect would clear the previous timer only after the paint, so that timer could still close the new result.
  useLayoutEffect(() => {
    const timer = result?.status === "success" ? setTimeout(onClose, SUCCESS_TIMEOUT_MS) : undefined;
    return () => clearTimeout(timer);
  }, [result]);
  return (
    <div class="toast" role="status">
      {result && (
        <div class={`notice ${result.status}`}>
          <p>{result.message}</p>
          <button type="button" class="link" onClick={onClose}>
            Close
          </button>
        </div>
      )}
    </div>
  );
}

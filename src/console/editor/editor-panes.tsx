import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { GroupSource } from "../../client/index.ts";
import { Warnings } from "../components/warnings.tsx";
import { CodeEditor } from "./code-editor.tsx";
import { Outline } from "./outline.tsx";
import { toOffset } from "./tokenizer.ts";
import type { CheckResult } from "./use-check.ts";

/** The code editor and the validation result, side by side. */
export function EditorPanes(props: { source: GroupSource; check: CheckResult; onChange(cql: string): void }): VNode {
  const { cql, properties = {} } = props.source;
  const inputRef = useRef<HTMLTextAreaElement>(null);
  const { cql: checkedCql, reply, error } = props.check;
  const errorOffset = error?.location && checkedCql === cql ? toOffset(cql, error.location) : undefined;
  const moveCaretToError = (): void => {
    inputRef.current?.setSelectionRange(errorOffset ?? 0, errorOffset ?? 0);
    inputRef.current?.focus();
  };
  const assignments = Object.entries(properties).map(([key, value]) => `${key} = ${value}`);
  return (
    <div class="editor-panes">
      <div class="stack">
        <CodeEditor text={cql} errorOffset={errorOffset} inputRef={inputRef} onChange={props.onChange} />
        {assignments.length > 0 && (
          <p class="hint">
            The group's registered properties are retained, and override SET: <code>{assignments.join(", ")}</code>
          </p>
        )}
      </div>
      <div class="stack">
        {error && (
          <div class="notice error" role="alert">
            {error.location && (
              <h2>
                <button type="button" class="link" onClick={moveCaretToError}>
                  Line {error.location.line}, column {error.location.column}
                </button>
              </h2>
            )}
            <p>{error.message}</p>
          </div>
        )}
        {reply && <Warnings warnings={reply.warnings} />}
        {reply && <Outline reply={reply} />}
        {!reply && !error && <p class="card empty-state">Columns, plans and errors appear here as you type.</p>}
      </div>
    </div>
  );
}

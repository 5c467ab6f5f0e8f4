import type { Ref, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { tokenize } from "./tokenizer.ts";

/** In longer text only the error is marked, because one element per token would slow down typing. */
const MAX_HIGHLIGHTED_LENGTH = 30_000;
const PLACEHOLDER = `REGISTER STREAM readings (ts TIMESTAMP, temp DOUBLE);
REGISTER QUERY hot SELECT * FROM readings WHERE temp > 30;`;

function highlightSyntax(text: string, errorOffset: number | undefined): (VNode | string)[] {
  if (text.length > MAX_HIGHLIGHTED_LENGTH) {
    if (errorOffset === undefined) return [text];
    return [text.slice(0, errorOffset), <mark key="error">{text[errorOffset]}</mark>, text.slice(errorOffset + 1)];
  }
  return tokenize(text, errorOffset).map((token) => {
    if (token.hasError) return <mark>{token.text}</mark>;
    return token.kind ? <span class={token.kind}>{token.text}</span> : token.text;
  });
}

interface Props {
  text: string;
  errorOffset?: number;
  inputRef: Ref<HTMLTextAreaElement>;
  onChange: (text: string) => void;
}

/** A transparent textarea over a highlighted copy of `text`, so that undo and key bindings are the browser's. */
export function CodeEditor({ text, errorOffset, inputRef, onChange }: Props): VNode {
  const highlightedText = useMemo(() => highlightSyntax(text, errorOffset), [text, errorOffset]);
  const lineNumbers = text.split("\n").map((_, index) => index + 1);
  return (
    <div class="card scrollable code-editor">
      <pre class="gutter hint" aria-hidden="true">
        {lineNumbers.join("\n")}
      </pre>
      <div>
        <pre aria-hidden="true">{[highlightedText, "\n"]}</pre>
        <textarea
          aria-label="Query file"
          aria-invalid={errorOffset !== undefined}
          placeholder={PLACEHOLDER}
          wrap="off"
          spellcheck={false}
          autocapitalize="off"
          value={text}
          ref={inputRef}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      </div>
    </div>
  );
}

import type { RenderableProps, VNode } from "preact";
import { useState } from "preact/hooks";

/** A transparent file input covers the zone, so the browser handles dropping, clicking and the keyboard. */
export function DropZone(props: RenderableProps<{ label: string; onFile: (file: File) => void }>): VNode {
  const [isDragOver, setDragOver] = useState(false);
  return (
    <div class={isDragOver ? "drop-zone drag-over" : "drop-zone"}>
      {props.children}
      <input
        type="file"
        aria-label={props.label}
        onDragEnter={() => setDragOver(true)}
        onDragLeave={() => setDragOver(false)}
        onDrop={() => setDragOver(false)}
        onChange={({ currentTarget: input }) => {
          const file = input.files?.[0];
          // Without this reset, choosing the same file again would fire no change event.
          input.value = "";
          if (file) props.onFile(file);
        }}
      />
    </div>
  );
}

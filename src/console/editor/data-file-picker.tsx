// Selects the file that is uploaded after the group is registered.
import type { RenderableProps, VNode } from "preact";
import { DropZone } from "../components/drop-zone.tsx";
import { createSampleFile } from "./sample-file.ts";

/** If `isCqlEmpty`, selecting a file also generates CQL from it. */
export function DataFilePicker({ isCqlEmpty, onFile }: { isCqlEmpty: boolean; onFile: (file: File) => void }): VNode {
  return (
    <>
      <DropZone label="Data file" onFile={onFile}>
        <strong>{isCqlEmpty ? "Drop a CSV file here, or click to choose one" : "Drop a file to send"}</strong>
        {isCqlEmpty && <span class="hint">Ogawa generates a stream and a query from it, and charts the results.</span>}
      </DropZone>
      {isCqlEmpty && (
        <p class="hint">
          <button type="button" class="link" onClick={() => onFile(createSampleFile())}>
            Try sample data
          </button>
          , or write a query file below.
        </p>
      )}
    </>
  );
}

export function SelectedFile({ file, onRemove, children }: RenderableProps<{ file: File; onRemove(): void }>): VNode {
  return (
    <div class="card heading padded">
      <span>
        <strong>{file.name}</strong> will be sent after the group is registered.
      </span>
      {children}
      <div class="actions">
        <button type="button" class="link" onClick={onRemove}>
          Remove the file
        </button>
      </div>
    </div>
  );
}

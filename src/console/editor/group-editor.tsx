import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { GroupSource, GroupStatus } from "../../client/index.ts";
import { formatQueryChanges, registerGroupAndWait } from "../../client/start-and-wait.ts";
import { decodeLossy } from "../../common/charset.ts";
import { getErrorMessage } from "../../common/errors.ts";
import { findByName, foldName } from "../../common/identifiers.ts";
import { createClient } from "../api-client.ts";
import { type ActionResult, useAction } from "../hooks/use-action.ts";
import { createHref, navigateTo } from "../router.ts";
import { readBytes, uploadTuples } from "../upload.ts";
import { DataFilePicker, SelectedFile } from "./data-file-picker.tsx";
import { EditorPanes } from "./editor-panes.tsx";
import { createDraft, SAMPLE_BYTES } from "./schema-inference.ts";
import { useCheck } from "./use-check.ts";

interface Props {
  groups: GroupStatus[];
  /** The group being edited. Submitting under the same name replaces it, and under another name creates a copy. */
  original?: { name: string; source: GroupSource };
}

function createUniqueName(baseName: string, groups: GroupStatus[]): string {
  let name = baseName;
  for (let suffix = 2; findByName(groups, name); suffix++) name = `${baseName}_${suffix}`;
  return name;
}

function submitOnControlEnter({ key, ctrlKey, metaKey, currentTarget }: KeyboardEvent): void {
  if (key === "Enter" && (ctrlKey || metaKey)) (currentTarget as HTMLFormElement).requestSubmit();
}

/** Loads the source of the group `name`, and opens it in the editor. */
export function EditPage({ name, groups }: { name: string; groups: GroupStatus[] }): VNode | null {
  const [source, setSource] = useState<GroupSource>();
  const [error, setError] = useState<unknown>();
  useEffect(() => void createClient().source(name).then(setSource, setError), [name]);
  if (error !== undefined) return <p class="notice error">{getErrorMessage(error)}</p>;
  return source ? <GroupEditor groups={groups} original={{ name, source }} /> : null;
}

export function GroupEditor({ groups, original }: Props): VNode {
  const { isBusy, runAction } = useAction();
  const [name, setName] = useState(original?.name ?? "");
  const [source, setSource] = useState(original?.source ?? { cql: "" });
  const [file, setFile] = useState<File>();
  const [selectedStream, setSelectedStream] = useState("");
  const check = useCheck(source);
  const isCqlEmpty = source.cql.trim() === "";
  const replace = original !== undefined && foldName(name) === foldName(original.name);

  const selectFile = (newFile: File | undefined): Promise<void> =>
    runAction(async () => {
      if (newFile && isCqlEmpty) {
        const sample = decodeLossy(await readBytes(newFile, 0, SAMPLE_BYTES));
        const draft = createDraft(newFile.name, sample, newFile.size <= SAMPLE_BYTES);
        setSource({ ...source, cql: draft.cql });
        setName(name || createUniqueName(draft.name, groups));
      }
      setFile(newFile);
      return undefined;
    });

  async function handleSubmit(event: Event): Promise<void> {
    event.preventDefault();
    let group: GroupStatus | undefined;
    await runAction(async (onProgress): Promise<ActionResult> => {
      group = await registerGroupAndWait(createClient(), name, source, { replace });
      if (group.blocked) return { status: "warning", message: `${name} is blocked again.` };
      const summary = [`${replace ? "Replaced" : "Registered"} ${name}.`, ...formatQueryChanges(group)].join(" ");
      const stream = findByName(group.streams, selectedStream) ?? group.streams.at(0);
      if (replace || !file || !stream) return { status: "success", message: summary };
      return uploadTuples(name, stream, file, { flush: true, skipInvalid: true, onProgress }).then(
        ({ status, message }) => ({ status, message: `${summary} ${message}` }),
        (error) => ({ status: "error", message: `${summary} The file was not sent. ${getErrorMessage(error)}` }),
      );
    });
    // The group page needs the group in the group list, which `runAction` has reloaded by now.
    if (group) navigateTo("groups", group.name);
  }

  const streamNames = check.reply?.streams.map((stream) => stream.name) ?? [];
  const targetStream = streamNames.includes(selectedStream) ? selectedStream : streamNames[0];
  return (
    <form class="stack" onSubmit={handleSubmit} onKeyDown={submitOnControlEnter}>
      <header class="heading">
        <h1>{original ? `Edit ${original.name}` : "New group"}</h1>
        <div class="actions">
          <label>
            Name
            <input required spellcheck={false} value={name} onInput={(event) => setName(event.currentTarget.value)} />
          </label>
          {original && (
            <a class="button" href={createHref("groups", original.name)}>
              Cancel
            </a>
          )}
          <button type="submit" class="primary" title="Ctrl+Enter" disabled={isCqlEmpty} aria-busy={isBusy}>
            {replace ? "Replace" : `Register${file ? " and send" : ""}`}
          </button>
        </div>
      </header>
      {replace && (
        <p class="hint">A changed query processes only later tuples. To run it over a file, enter a new group name.</p>
      )}
      {!replace && !file && <DataFilePicker isCqlEmpty={isCqlEmpty} onFile={selectFile} />}
      {!replace && file && (
        <SelectedFile file={file} onRemove={() => selectFile(undefined)}>
          {streamNames.length > 1 && (
            <label>
              Target stream
              <select value={targetStream} onChange={(event) => setSelectedStream(event.currentTarget.value)}>
                {streamNames.map((streamName) => (
                  <option key={streamName}>{streamName}</option>
                ))}
              </select>
            </label>
          )}
        </SelectedFile>
      )}
      <EditorPanes source={source} check={check} onChange={(cql) => setSource({ ...source, cql })} />
    </form>
  );
}

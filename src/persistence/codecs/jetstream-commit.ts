// The records of the JetStream store: the messages of a group's commit stream, and the contents of its blobs.
import { arrayCodec, type Codec, identityCodec, structCodec } from "./codec.ts";

/** Locates a blob, which is the concatenation of the blob stream's messages at `sequences`. */
export interface BlobRef {
  readonly sequences: readonly number[];
  readonly byteLength: number;
  readonly checksum: number;
}

/** The stored form of a `Mutation`, or an index entry. Recovery applies edits in order. `kind` is stored verbatim. */
export type Edit =
  | { readonly kind: "put"; readonly name: string; readonly bytes: Uint8Array }
  | { readonly kind: "delete"; readonly name: string }
  | { readonly kind: "append"; readonly log: string; readonly position: number; readonly bytes: Uint8Array }
  | { readonly kind: "trim"; readonly log: string; readonly through: number }
  /** `blob` contains the records of `log` after the previous segment, up to `position`. */
  | { readonly kind: "segment"; readonly log: string; readonly position: number; readonly blob: BlobRef }
  /** `blob` contains named values. `nameHashes` is the sorted 32-bit hashes of their names. */
  | { readonly kind: "page"; readonly nameHashes: Uint8Array; readonly blob: BlobRef };

type EditByKind = { [E in Edit as E["kind"]]: E };
export type Segment = EditByKind["segment"];
export type Page = EditByKind["page"];
export type PageEntry = [name: string, bytes: Uint8Array];

/** One message of the commit stream. A fence has no fields. */
export interface Commit {
  /** The CRC-32 of the previous message, which detects a replica whose history has diverged. */
  readonly previousChecksum?: number;
  /** A snapshot replaces all earlier commits. */
  readonly isSnapshot?: boolean;
  readonly edits?: readonly Edit[];
  /** Replaces `edits` if they do not fit in a message. */
  readonly editsBlob?: BlobRef;
}

const blobRefCodec = structCodec<BlobRef>({ sequences: "seqs", byteLength: "size", checksum: "crc" });

const EDIT_CODECS: { [K in Edit["kind"]]: Codec<EditByKind[K]> } = {
  put: structCodec<EditByKind["put"]>({ kind: "kind", name: "name", bytes: "bytes" }),
  delete: structCodec<EditByKind["delete"]>({ kind: "kind", name: "name" }),
  append: structCodec<EditByKind["append"]>({ kind: "kind", log: "log", position: "position", bytes: "bytes" }),
  trim: structCodec<EditByKind["trim"]>({ kind: "kind", log: "log", through: "through" }),
  segment: structCodec<Segment>({ kind: "kind", log: "log", position: "position", blob: ["blob", blobRefCodec] }),
  page: structCodec<Page>({ kind: "kind", nameHashes: "hashes", blob: ["blob", blobRefCodec] }),
};

export const editsCodec = arrayCodec<Edit>({
  encode: (edit) => EDIT_CODECS[edit.kind].encode(edit as never),
  decode: (stored) => EDIT_CODECS[(stored as { kind: Edit["kind"] }).kind].decode(stored),
});

export const commitCodec = structCodec<Commit>({
  previousChecksum: "previous",
  isSnapshot: "isSnapshot",
  edits: ["edits", editsCodec],
  editsBlob: ["blob", blobRefCodec],
});

export const pageEntriesCodec = identityCodec<readonly PageEntry[]>();
export const segmentRecordsCodec = arrayCodec(
  structCodec<{ position: number; bytes: Uint8Array }>({ position: "position", bytes: "bytes" }),
);

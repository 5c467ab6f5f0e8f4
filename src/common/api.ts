// The JSON types of the REST API. The imports are type-only, so the client and the console load no schema.
import type * as schemas from "./api-schemas.ts";
import type { Infer } from "./json-schema.ts";

export type GroupSource = Infer<typeof schemas.GROUP_SOURCE>;
export type ColumnInfo = Infer<typeof schemas.COLUMN>;
export type Blocked = Infer<typeof schemas.BLOCKED>;
export type StreamStatus = Infer<typeof schemas.STREAM_STATUS>;
export type QueryStatus = Infer<typeof schemas.QUERY_STATUS>;
export type QueryInfo = Omit<QueryStatus, "lastSeq" | "stateRows">;
export type RetainedLog = Infer<typeof schemas.RETAINED_LOG>;
export type GroupStatus = Infer<typeof schemas.GROUP_STATUS>;
export type GroupState = GroupStatus["state"];
export type CheckReply = Infer<typeof schemas.CHECK_REPLY>;
export type IngestReply = Infer<typeof schemas.INGEST_REPLY>;

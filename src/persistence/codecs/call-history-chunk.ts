import type { SerializedBatch } from "../../columnar/serialization.ts";
import type { Micros } from "../../types/value.ts";
import { identityCodec, structCodec } from "./codec.ts";

/** The arguments of consecutive calls of a function. A record of the `history` log. */
export interface CallHistoryChunk {
  readonly callTimes: readonly Micros[];
  /** The number of tuples of each input in the first call, then in the second, and so on. */
  readonly tupleCounts: readonly number[];
  /** For each input, the tuples of all calls. */
  readonly inputs: readonly SerializedBatch[];
}

export const callHistoryChunkCodec = structCodec<CallHistoryChunk>({
  callTimes: "times",
  tupleCounts: "counts",
  inputs: ["inputs", identityCodec()],
});

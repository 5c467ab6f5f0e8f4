import type { InstantPosition } from "../persistence/codecs/progress.ts";
import type { Micros } from "../types/value.ts";

/** Tracks the engine's current work, so that a hang or a crash can be attributed to a query and an instant. */
export interface ExecutionObserver {
  beginInstant(time: Micros): void;
  endInstant(position: InstantPosition): void;
  beginQuery(queryIndex: number): void;
  /** Work without a timeout, such as saving or restoring the query's state. */
  beginMaintenance(queryIndex: number): void;
  /** A call into user code. */
  beginCall(): void;
  /** A call that was first made at `time`, and is replayed to rebuild the function's state. */
  beginReplayedCall(time: Micros): void;
  endCall(): void;
}

import type { GroupState } from "../../common/api.ts";
import type { BlockCode } from "../../common/errors.ts";
import type { Micros } from "../../types/value.ts";
import { structCodec } from "./codec.ts";
import { type InstantPosition, positionCodec } from "./progress.ts";

export interface ControlRecord {
  readonly state: GroupState;
  /** The failure that blocked the group. A stop retains it, so that a later start can still skip the instant. */
  readonly failure?: Failure;
}

export interface ExecutionLocation {
  /** An index into the plan's queries. */
  readonly queryIndex?: number;
  /** The time of the current instant. */
  readonly time?: Micros;
  /** The last instant that was fully evaluated. */
  readonly lastCompleted: InstantPosition;
  /** Set during a replayed function call, whose output is already stored. */
  readonly isReplayedCall?: true;
}

export interface Failure extends ExecutionLocation {
  readonly code: BlockCode;
  readonly message: string;
  readonly column?: string;
  readonly stack?: string;
  /** The instant begins a gap in time that would output too many rows. */
  readonly isGap?: true;
}

const failureCodec = structCodec<Failure>({
  queryIndex: "query",
  time: "time",
  lastCompleted: ["completed", positionCodec],
  isReplayedCall: "repeated",
  code: "code",
  message: "message",
  column: "column",
  stack: "stack",
  isGap: "gap",
});

export const controlCodec = structCodec<ControlRecord>({ state: "state", failure: ["failure", failureCodec] });

import { getServerTimeMs } from "../common/clock.ts";
import { OgawaError } from "../common/errors.ts";
import type { StreamSettings } from "../config/index.ts";
import type { LogicalStream } from "../cql/logical-plan.ts";
import { createDecoder, type Decoder } from "../formats/decoder.ts";
import type { StreamState } from "../persistence/codecs/stream-state.ts";
import { parseValue } from "../types/sql-types.ts";
import { formatTimestamp, timestampToInstant } from "../types/temporal/timestamp-value.ts";
import type { Micros } from "../types/value.ts";
import { ValueError } from "../types/value-error.ts";
import type { TimeTracker } from "./time/time-tracker.ts";

/** An input stream of a group. Each start and each replacement creates a new instance with the same `state`. */
export class InputStream {
  /** Shared by all streams of the time domain. */
  tracker!: TimeTracker;
  #decoder: Decoder | undefined;

  constructor(
    readonly plan: LogicalStream,
    readonly settings: StreamSettings,
    readonly state: StreamState,
  ) {}

  get decoder(): Decoder {
    this.#decoder ??= createDecoder(this.plan.fields, this.settings);
    return this.#decoder;
  }

  /** A step of the wall clock may be a correction, so it must not reject the tuples of senders that have the right time. */
  get maxAllowedTime(): Micros {
    return Math.max(Date.now(), getServerTimeMs()) * 1000 + this.settings.maxFutureSkew * 1000;
  }

  /** Parses the request's `parameter` like a tuple's timestamp. Throws INVALID_TUPLE. */
  parseTime(value: string, parameter: string): Micros {
    try {
      const time = timestampToInstant(parseValue({ name: "TIMESTAMP" }, value, this.settings));
      if (time <= this.maxAllowedTime) return time;
      throw new ValueError(`${formatTimestamp(time)} is more than stream.maxFutureSkew ahead of the server's clock.`);
    } catch (error) {
      throw error instanceof ValueError ? new OgawaError("INVALID_TUPLE", `"${parameter}": ${error.message}`) : error;
    }
  }
}

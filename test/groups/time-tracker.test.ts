// Table tests for the rules of time. Each step supplies the server's clock. All times are in milliseconds, so 4.999 is
// the last microsecond before 5.
import { describe, expect, test } from "vitest";
import { RecordBatch } from "../../src/columnar/record-batch.ts";
import type { StreamSettings } from "../../src/config/index.ts";
import { EventTimeTracker } from "../../src/groups/time/event-time-tracker.ts";
import { ProcessingTimeTracker } from "../../src/groups/time/processing-time-tracker.ts";
import type { TimeTracker, TrackedStream } from "../../src/groups/time/time-tracker.ts";
import type { TimeAdvance } from "../../src/persistence/codecs/journal-entry.ts";
import { createStreamState, type StreamState } from "../../src/persistence/codecs/stream-state.ts";

const START_MS = 1000;
const PROCESSING_TIME = { timeColumn: undefined };

/** The state after a step. `released` and the discarded `late` tuples are always compared, and the other fields only if expected. */
interface Outcome {
  released?: number;
  late?: number[];
  accepted?: number[];
  watermarks?: number[];
  waitingFor?: string[];
  nextTick?: number;
  autoDelay?: number;
}

type Action = (tracker: TimeTracker, states: Record<string, StreamState>, now: number) => Outcome;

interface Scenario {
  title: string;
  streams?: Record<string, Partial<StreamSettings>>;
  storedStates?: Record<string, Partial<StreamState>>;
  lingerMs?: number;
  steps: [nowMs: number, action: Action, expected: Outcome][];
}

const toOutcome = (advance: TimeAdvance | undefined): Outcome => ({ released: advance && advance.until / 1000 });
const getTimes = (batch: RecordBatch) => Array.from(batch.times.subarray(0, batch.rowCount), (time) => time / 1000);

function send(stream: string, ...timesMs: number[]): Action {
  return (tracker, states, now) => {
    const batch = new RecordBatch([{ name: "v", type: { name: "INT" }, nullable: false }]);
    for (const timeMs of timesMs) batch.appendRow(timeMs * 1000, [0]);
    const { accepted, discarded, timeAdvance } = tracker.admit(states[stream], batch, now);
    return { ...toOutcome(timeAdvance), accepted: getTimes(accepted), late: discarded && getTimes(discarded) };
  };
}

function heartbeat(stream: string, timeMs: number): Action {
  return (tracker, states, now) => toOutcome(tracker.heartbeat(states[stream], timeMs * 1000, now));
}

function flush(untilMs = -Infinity): Action {
  return (tracker, _, now) => toOutcome(tracker.flush(untilMs * 1000, now));
}

function reportNextInstant(timeMs: number): Action {
  return (tracker) => {
    tracker.nextInstantTime = timeMs * 1000;
    return {};
  };
}

const tick: Action = (tracker, _, now) => toOutcome(tracker.tick(now));

function runScenario(scenario: Scenario, createTracker: (streams: TrackedStream[]) => TimeTracker) {
  const defaults = { timeColumn: 0, maxDelay: 0, timestampGranularity: 1, idleTimeout: Infinity };
  const streams = Object.entries(scenario.streams ?? { s: {} }).map(([name, settings]) => ({
    state: { ...createStreamState(name), ...scenario.storedStates?.[name] },
    settings: {
      ...defaults,
      maxAutoDelay: 120_000,
      latePolicy: "discard" as const,
      maxFutureSkew: Infinity,
      timeZone: "UTC",
      ...settings,
    },
  }));
  const states = Object.fromEntries(streams.map(({ state }) => [state.name, state]));
  const tracker = createTracker(streams);
  for (const [index, [nowMs, action, expected]] of scenario.steps.entries()) {
    const outcome: Outcome = {
      ...action(tracker, states, nowMs * 1000),
      watermarks: streams.map(({ state }) => state.watermark / 1000),
      autoDelay: streams[0].state.autoDelay / 1000,
      waitingFor: tracker.getLaggingStreams().map(({ name }) => name),
      nextTick: tracker.getNextTickTime(nowMs * 1000) / 1000,
    };
    const comparedKeys = ["released", "late", ...Object.keys(expected)] as (keyof Outcome)[];
    expect(Object.fromEntries(comparedKeys.map((key) => [key, outcome[key]])), `step ${index}`).toEqual(expected);
  }
}

const EVENT_TIME_SCENARIOS: Record<string, Scenario[]> = {
  watermarks: [
    {
      title: "sorts a batch, and releases the instants before its highest timestamp",
      steps: [[1000, send("s", 5, 2, 3), { accepted: [2, 3, 5], released: 4.999, watermarks: [5] }]],
    },
    {
      title: "subtracts maxDelay, and never decreases",
      streams: { s: { maxDelay: 3 } },
      steps: [
        [1000, send("s", 10), { released: 6.999, watermarks: [7] }],
        [1000, send("s", 8), { accepted: [8], watermarks: [7] }],
      ],
    },
    {
      title: "uses the minimum over the streams, and reports the lagging one",
      streams: { s: {}, r: {} },
      steps: [
        [1000, send("s", 10), { waitingFor: ["r"] }],
        [1000, send("r", 5), { released: 4.999, waitingFor: ["r"] }],
        [1000, send("r", 20), { released: 9.999, waitingFor: ["s"] }],
        [1000, send("s", 20), { released: 19.999, waitingFor: [] }],
      ],
    },
    {
      title: "truncates tuples and heartbeats to the timestamp granularity",
      streams: { s: { timestampGranularity: 10_000 } },
      steps: [
        [1000, send("s", 19, 11, 25), { accepted: [10, 10, 20], released: 19.999 }],
        [1000, heartbeat("s", 39), { released: 29.999, watermarks: [30] }],
      ],
    },
    {
      title: "steps back by half a millisecond beyond the safe integers",
      steps: [[1000, send("s", -6e13), { released: (-6e16 - 500) / 1000 }]],
    },
    {
      title: "applies a reduced maxDelay to the stored state",
      streams: { s: { maxDelay: 1 } },
      storedStates: { s: { acceptedCount: 1, maxTime: 10_000, watermark: 5000, releasedUntil: 4999 } },
      steps: [[1000, tick, { released: 8.999, watermarks: [9] }]],
    },
    {
      title: "starts an added stream at the time that its time domain has released",
      streams: { s: {}, added: {} },
      storedStates: { s: { acceptedCount: 1, maxTime: 10_000, watermark: 10_000, releasedUntil: 10_000 } },
      steps: [[1000, send("added", 9), { late: [9], watermarks: [10, 10] }]],
    },
  ],
  lateness: [
    {
      title: "sets aside only the tuples below the watermark as it was before the request",
      steps: [
        [1000, send("s", 5), { released: 4.999 }],
        [1000, send("s", 9, 4, 5, 6), { late: [4], accepted: [5, 6, 9], released: 8.999 }],
        [1000, send("s", 1), { late: [1], accepted: [] }],
      ],
    },
    {
      title: "compares a tuple with its own stream's watermark",
      streams: { s: {}, r: {} },
      steps: [
        [1000, send("s", 10), {}],
        [1000, send("s", 9), { late: [9] }],
        [1000, send("r", 9), { accepted: [9], released: 8.999 }],
      ],
    },
  ],
  "evaluated late tuples": [
    {
      title: "are accepted, and released at once without the instant at the watermark",
      streams: { s: { latePolicy: "evaluate" } },
      steps: [
        [1000, send("s", 5), { released: 4.999 }],
        [1000, send("s", 5, 1), { accepted: [1, 5], released: 4.999 }],
        [1000, flush(), { released: 5 }],
        [1000, send("s", 2), { accepted: [2], released: 5 }],
      ],
    },
  ],
  "automatic delay": [
    {
      title: "is 0 for ordered requests, and covers disorder with a margin up to maxAutoDelay",
      streams: { s: { maxDelay: "auto", maxAutoDelay: 2000 } },
      steps: [
        [10_000, send("s", 5000, 4000), { released: 4999.999, autoDelay: 0 }],
        [10_000, send("s", 2999), { late: [2999], autoDelay: 0 }],
        [10_000, send("s", 1000, 4600), { late: [1000, 4600], autoDelay: 600 }],
        [10_000, send("s", 6000), { released: 5399.999 }],
        [10_000, send("s", 4100), { late: [4100], autoDelay: 2000 }],
      ],
    },
    {
      title: "releases a queued tuple after the delay on the server's clock",
      streams: { s: { maxDelay: "auto" } },
      storedStates: { s: { autoDelay: 640_000 } },
      steps: [
        [1000, send("s", 700), { released: 59.999, nextTick: 1640 }],
        [1100, send("s", 710), { released: 69.999, nextTick: 1640 }],
        [1640, tick, { released: 699.999, nextTick: 1740 }],
        [1740, tick, { released: 709.999 }],
      ],
    },
    {
      title: "shrinks to what the last three minutes required",
      streams: { s: { maxDelay: "auto" } },
      steps: [
        [1000, send("s", 1000), { released: 999.999 }],
        [1000, send("s", 200), { late: [200], autoDelay: 1100, nextTick: 181_000 }],
        [90_000, send("s", 90_000), { released: 88_899.999 }],
        [90_000, send("s", 89_920), { autoDelay: 1100 }],
        [181_000, tick, { released: 89_999.999, autoDelay: 200 }],
        [361_000, tick, { autoDelay: 0, nextTick: Infinity }],
      ],
    },
    {
      title: "does not grow because of a future timestamp",
      streams: { s: { maxDelay: "auto" } },
      steps: [
        [1000, send("s", 60_000), {}],
        [1000, send("s", 900), { released: 899.999, autoDelay: 0 }],
      ],
    },
  ],
  linger: [
    {
      title: "releases the instant at the watermark when the linger expires",
      lingerMs: 50,
      steps: [
        [1000, send("s", 5), { released: 4.999, nextTick: 1050 }],
        [1049, tick, {}],
        [1050, tick, { released: 5, nextTick: Infinity }],
      ],
    },
    {
      title: "restarts the linger at each tuple of that instant",
      lingerMs: 50,
      steps: [
        [1000, send("s", 5), { released: 4.999 }],
        [1030, send("s", 5), { nextTick: 1080 }],
        [1050, tick, {}],
        [1080, tick, { released: 5 }],
      ],
    },
    {
      title: "forms another instant from tuples that arrive after the linger",
      lingerMs: 50,
      steps: [
        [1000, send("s", 5), { released: 4.999 }],
        [1050, tick, { released: 5 }],
        [1100, send("s", 5), { accepted: [5], nextTick: 1150 }],
        [1150, tick, { released: 5 }],
      ],
    },
    {
      title: "never releases that instant by a timer when the linger is off",
      steps: [
        [1000, send("s", 5), { released: 4.999, nextTick: Infinity }],
        [1e9, tick, {}],
      ],
    },
  ],
  "heartbeat and flush": [
    {
      title: "releases nothing before the first tuple",
      steps: [
        [1000, heartbeat("s", 5), { watermarks: [5] }],
        [1000, flush(8), { watermarks: [8] }],
        [1000, send("s", 7), { late: [7] }],
      ],
    },
    {
      title: "advances a watermark to a heartbeat's time without maxDelay, and never backward",
      streams: { s: { maxDelay: 3 } },
      steps: [
        [1000, send("s", 5), { released: 1.999 }],
        [1000, heartbeat("s", 9), { released: 8.999, watermarks: [9] }],
        [1000, heartbeat("s", 6), { watermarks: [9] }],
      ],
    },
    {
      title: "flushes all streams to the highest timestamp, inclusive",
      streams: { s: { maxDelay: 3 }, r: {} },
      steps: [
        [1000, send("s", 10), {}],
        [1000, flush(4), { released: 10, watermarks: [10, 10], waitingFor: [] }],
        [1000, flush(), {}],
        [1000, send("r", 9), { late: [9] }],
      ],
    },
    {
      title: "flushes to until if that is later",
      steps: [
        [1000, send("s", 10), { released: 9.999 }],
        [1000, flush(30), { released: 30, watermarks: [30] }],
      ],
    },
  ],
  "idle streams": [
    {
      title: "makes an idle stream follow the active ones until it has input again",
      streams: { s: {}, r: { idleTimeout: 100 } },
      steps: [
        [1000, send("s", 10), { nextTick: 1100 }],
        [1099, tick, { waitingFor: ["r"] }],
        [1100, tick, { released: 9.999, watermarks: [10, 10] }],
        [1110, send("s", 20), { released: 19.999 }],
        [1120, send("r", 15, 21), { late: [15], nextTick: 1220 }],
        [1130, send("s", 30), { released: 20.999, waitingFor: ["r"] }],
      ],
    },
    {
      title: "restarts the idle timeout at a heartbeat",
      streams: { s: {}, r: { idleTimeout: 100 } },
      steps: [
        [1000, send("s", 10), {}],
        [1090, heartbeat("r", 2), { released: 1.999, nextTick: 1190 }],
        [1100, tick, { watermarks: [10, 2] }],
      ],
    },
    {
      title: "advances at the rate of the server's clock when all streams are idle",
      streams: { s: { idleTimeout: 100 } },
      steps: [
        [1000, send("s", 10), { released: 9.999 }],
        [1100, tick, { watermarks: [10], nextTick: 2100 }],
        [1150, tick, { released: 59.999 }],
        [1150, reportNextInstant(80), { nextTick: 1170.001 }],
        [1160, flush(500), { released: 500 }],
        [1170, tick, { released: 509.999 }],
      ],
    },
    {
      title: "never passes the server's clock when all streams are idle",
      streams: { s: { idleTimeout: 100 } },
      steps: [
        [1000, send("s", 10), { released: 9.999 }],
        [1000, heartbeat("s", 1500), { released: 1499.999 }],
        [1200, tick, { watermarks: [1500] }],
        [1600, tick, { released: 1599.999 }],
      ],
    },
  ],
  "future timestamps": [
    {
      title: "advances the watermark only when the server's clock reaches the timestamp",
      steps: [
        [1000, send("s", 900, 5000), { accepted: [900, 5000], released: 899.999, nextTick: 5000 }],
        [1000, send("s", 950), { accepted: [950], released: 949.999 }],
        [4999, tick, {}],
        [5000, tick, { released: 4999.999, nextTick: Infinity }],
      ],
    },
    {
      title: "tracks adjacent future timestamps as the last of them",
      steps: [[1000, send("s", 5000, 5001, 9000), { nextTick: 5001 }]],
    },
  ],
  "reference data": [
    {
      title: "gets the server's time, and neither delays nor advances the time domain",
      streams: { s: {}, limits: PROCESSING_TIME },
      steps: [
        [1000, send("s", 5), { released: 4.999, waitingFor: [] }],
        [1010, send("limits", 0), { accepted: [1010] }],
        [1020, heartbeat("limits", 500), { watermarks: [5, -Infinity] }],
        [1030, flush(), { released: 5 }],
      ],
    },
  ],
};

describe.each(Object.entries(EVENT_TIME_SCENARIOS))("event time: %s", (_, scenarios) => {
  test.each(scenarios.map((scenario) => [scenario.title, scenario] as const))("%s", (_, scenario) => {
    const linger = (scenario.lingerMs ?? Infinity) * 1000;
    runScenario(scenario, (streams) => new EventTimeTracker(streams, [], linger, START_MS * 1000));
  });
});

const PROCESSING_TIME_SCENARIOS: Scenario[] = [
  {
    title: "assigns the server's time, and releases the tuples on arrival",
    steps: [[1000, send("s", 1, 2), { accepted: [1000, 1000], released: 1000, waitingFor: [] }]],
  },
  {
    title: "advances more slowly after the server's clock steps back, until that has caught up",
    streams: { s: PROCESSING_TIME, r: PROCESSING_TIME },
    steps: [
      [1000, send("s", 0), { released: 1000 }],
      [900, send("r", 0), { accepted: [1000], released: 1000 }],
      [900, flush(), { released: 1000 }],
      [900, reportNextInstant(1090), { nextTick: 1000 }],
      [1000, tick, { released: 1090 }],
      [2000, send("s", 0), { released: 2000 }],
    ],
  },
  {
    title: "releases the runner's next instant when the server's clock reaches it",
    steps: [
      [1000, send("s", 0), { released: 1000, nextTick: Infinity }],
      [1000, reportNextInstant(1500), { nextTick: 1500 }],
      [1499, tick, {}],
      [1502, tick, { released: 1502, nextTick: Infinity }],
    ],
  },
  {
    title: "ignores a heartbeat and a flush's until, and releases nothing before the first tuple",
    steps: [
      [1000, flush(), {}],
      [1100, send("s", 0), { released: 1100 }],
      [1200, heartbeat("s", 5000), {}],
      [1300, flush(5000), { released: 1300 }],
    ],
  },
];

describe("processing time", () => {
  test.each(PROCESSING_TIME_SCENARIOS.map((scenario) => [scenario.title, scenario] as const))("%s", (_, scenario) => {
    runScenario(
      { streams: { s: PROCESSING_TIME }, ...scenario },
      (streams) => new ProcessingTimeTracker(streams, START_MS * 1000),
    );
  });
});

import { expect, test } from "vitest";
import type { GroupStatus } from "../../src/client/index.ts";
import { formatRate, recordSample } from "../../src/console/throughput.ts";

function recordAndFormat(timeMs: number, accepted: number) {
  const streams = [{ name: "s", accepted }];
  recordSample([{ name: "g", streams, queries: [] } as unknown as GroupStatus], timeMs);
  return formatRate("g", streams);
}

test("averages a rate over five seconds, and reports 0 for a first sample or a counter that was reset", () => {
  expect(recordAndFormat(0, 100)).toBe("0/s");
  expect(recordAndFormat(1000, 2600)).toBe("2.5K/s");
  expect(recordAndFormat(5000, 2600)).toBe("500/s");
  expect(recordAndFormat(6000, 2650)).toBe("10/s");
  expect(recordAndFormat(7000, 0)).toBe("0/s");
});

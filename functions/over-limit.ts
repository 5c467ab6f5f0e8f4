import type { StreamFunction, Timestamp } from "ogawa";

type Reading = [ts: Timestamp, sensor: string, value: number];
type Limit = [sensor: string, highest: number];
type Alarm = [sensor: string, value: number, highest: number];

/** Outputs the readings that exceed their sensor's latest limit. */
export default class OverLimit implements StreamFunction<[Reading[], Limit[]], Alarm> {
  state = new Map<string, number>();

  executeStreamFunc([readings, limits]: [Reading[], Limit[]]): Alarm[] {
    // Limits are stored first, so that a new limit applies to the readings of the same instant.
    for (const [sensor, highest] of limits) this.state.set(sensor, highest);
    return readings.flatMap(([, sensor, value]): Alarm[] => {
      const highest = this.state.get(sensor) ?? Infinity;
      return value > highest ? [[sensor, value, highest]] : [];
    });
  }
}

import type { StreamFunction, Timestamp } from "ogawa";

type Reading = [ts: Timestamp, sensor: string, value: number];
type Mean = [sensor: string, mean: number];

/** Outputs, for each reading, the mean of its sensor's last `size` readings. */
export default class MovingAverage implements StreamFunction<[Reading[]], Mean> {
  #values = new Map<string, number[]>();

  constructor(private readonly size: number) {
    if (!Number.isInteger(size) || size < 1) throw new RangeError("The size must be a positive integer, as in [5].");
  }

  executeStreamFunc([readings]: [Reading[]]): Mean[] {
    return readings.map(([, sensor, value]) => {
      const values = [...(this.#values.get(sensor) ?? []), value].slice(-this.size);
      this.#values.set(sensor, values);
      return [sensor, values.reduce((sum, item) => sum + item) / values.length];
    });
  }
}

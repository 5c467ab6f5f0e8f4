const SENSORS = ["boiler", "kiln", "press"];
const DURATION_MINUTES = 180;

/** Generates synthetic temperature readings for the last three hours. */
export function createSampleFile(): File {
  const lines = ["ts,sensor,temp"];
  const startMinute = Math.floor(Date.now() / 60_000) - DURATION_MINUTES;
  for (let minute = 0; minute < DURATION_MINUTES; minute++) {
    for (const [index, sensor] of SENSORS.entries()) {
      const value = 60 + 9 * index + 7 * Math.sin(minute / (11 + 6 * index) + 2 * index) + 4 * Math.random();
      lines.push(`${new Date((startMinute + minute) * 60_000).toISOString()},${sensor},${value.toFixed(1)}`);
    }
  }
  return new File([lines.join("\n")], "readings.csv");
}

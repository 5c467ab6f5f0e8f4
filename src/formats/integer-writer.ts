// Formats integers four digits at a time. Each function returns the end offset, and may overwrite 3 bytes beyond it.

/** The four ASCII digits of each number below 10,000, as a little-endian word. */
const DIGIT_WORDS = Int32Array.from(
  { length: 10_000 },
  (_, n) => 0x30303030 | (n / 1000) | (((n / 100) % 10) << 8) | (((n / 10) % 10) << 16) | ((n % 10) << 24),
);

/** `value` must be a safe integer. */
export function writeInteger(view: DataView, start: number, value: number): number {
  let offset = start;
  if (value < 0) view.setUint8(offset++, 0x2d);
  const magnitude = Math.abs(value);
  if (magnitude < 1e8) return writeUpToEightDigits(view, offset, magnitude | 0);
  const high = Math.floor(magnitude / 1e8);
  return writeEightDigits(view, writeUpToEightDigits(view, offset, high | 0), (magnitude - high * 1e8) | 0);
}

export function writeThreeDigits(view: DataView, offset: number, value: number): number {
  view.setInt32(offset, DIGIT_WORDS[value] >> 8, true);
  return offset + 3;
}

export function writeEightDigits(view: DataView, offset: number, value: number): number {
  const high = (value / 10_000) | 0;
  view.setInt32(offset, DIGIT_WORDS[high], true);
  view.setInt32(offset + 4, DIGIT_WORDS[value - high * 10_000], true);
  return offset + 8;
}

function writeUpToEightDigits(view: DataView, offset: number, value: number): number {
  const high = (value / 10_000) | 0;
  const leading = high === 0 ? value : high;
  const length = 1 + +(leading > 9) + +(leading > 99) + +(leading > 999);
  view.setInt32(offset, DIGIT_WORDS[leading] >> (32 - 8 * length), true);
  if (high === 0) return offset + length;
  view.setInt32(offset + length, DIGIT_WORDS[value - high * 10_000], true);
  return offset + length + 4;
}

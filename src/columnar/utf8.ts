// UTF-8 conversion and copying for mostly short strings.

/** Up to this many elements, a copy loop is faster than a native call. */
export const MAX_LOOP_LENGTH = 48;
const MAX_INTERNED_LENGTH = 24;
/** Short ASCII strings by the hash of their bytes. A recurring key is the same string, whose hash V8 has cached. */
const internedStrings: string[] = new Array(16_384).fill("");
const charCodesByLength = Array.from({ length: MAX_INTERNED_LENGTH + 1 }, (_, length) => new Array(length).fill(0));

export function decodeUtf8(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length > MAX_INTERNED_LENGTH) return bytes.toString("utf8", start, end);
  let hash = 0;
  let combinedBits = 0;
  for (let i = start; i < end; i++) {
    hash = (Math.imul(hash, 31) + bytes[i]) | 0;
    combinedBits |= bytes[i];
  }
  if (combinedBits >= 0x80) return bytes.toString("utf8", start, end);
  const slot = hash & (internedStrings.length - 1);
  const interned = internedStrings[slot];
  if (interned.length === length) {
    let i = 0;
    while (i < length && interned.charCodeAt(i) === bytes[start + i]) i++;
    if (i === length) return interned;
  }
  const charCodes = charCodesByLength[length];
  for (let i = 0; i < length; i++) charCodes[i] = bytes[start + i];
  internedStrings[slot] = String.fromCharCode(...charCodes);
  return internedStrings[slot];
}

/** Returns the end offset. The caller ensures that `target` has enough capacity. */
export function writeUtf8(target: Buffer, offset: number, text: string): number {
  if (text.length > MAX_LOOP_LENGTH) return offset + target.write(text, offset);
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (code >= 0x80) return offset + target.write(text, offset);
    target[offset + i] = code;
  }
  return offset + text.length;
}

/** Returns the end offset in `target`. */
export function copyBytes(source: Uint8Array, start: number, end: number, target: Uint8Array, offset: number): number {
  const length = end - start;
  if (length > MAX_LOOP_LENGTH) target.set(new Uint8Array(source.buffer, source.byteOffset + start, length), offset);
  else for (let i = start; i < end; i++) target[offset + i - start] = source[i];
  return offset + length;
}

import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CliError, describeFileError } from "./errors.ts";

/**
 * An append-only file in the temporary directory. It is unlinked at once, so the operating system frees it however the
 * process ends. I/O is synchronous, because it is usually a copy to or from the page cache.
 */
export class TemporaryFile {
  byteLength = 0;
  readonly #descriptor = translateFileErrors(() => {
    const path = join(tmpdir(), `ogawa-${randomUUID()}`);
    const descriptor = openSync(path, "wx+", 0o600);
    rmSync(path);
    return descriptor;
  });

  /** Returns the offset of `bytes` in the file. */
  appendBytes(bytes: Uint8Array): number {
    translateFileErrors(() => writeFileSync(this.#descriptor, bytes));
    this.byteLength += bytes.length;
    return this.byteLength - bytes.length;
  }

  readBytes(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    translateFileErrors(() => readSync(this.#descriptor, bytes, 0, length, offset));
    return bytes;
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}

function translateFileErrors<T>(operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    const problem = `Cannot use the temporary directory ${tmpdir()}: ${describeFileError(error as Error)}.`;
    const remedy = "Set TMPDIR to a writable directory with free space of about the input's uncompressed size.";
    throw new CliError((error as NodeJS.ErrnoException).code, `${problem} ${remedy}`);
  }
}

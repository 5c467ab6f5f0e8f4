import type { Statement } from "./ast.ts";
import { SyntaxError as PeggySyntaxError, parse } from "./parser.generated.ts";
import { type ParseFailure, toCqlError } from "./syntax-error.ts";

/** Peggy's result in library mode. `peg$throw` is absent at the end of the text. */
type ChunkResult = Readonly<{ peg$result: Statement[]; peg$currPos: number; peg$throw?: () => never }>;

/** About 10 ms of parsing. */
const CHUNK_LENGTH = 16_384;

/** Parses a query file, or throws a CqlError. Yields after each chunk of `text`. */
export function* parseStatements(text: string, isStored: boolean): Generator<void, Statement[]> {
  const checksComments = !isStored && !/[\r\n]/.test(text);
  const lastWhenOffset = [...text.matchAll(/\bwhen\b/gi)].at(-1)?.index ?? -1;
  const chunks: Statement[][] = [];
  try {
    for (let offset = 0; offset < text.length; yield) {
      const chunkEnd = offset + CHUNK_LENGTH;
      // In library mode, Peggy starts at any offset and may stop before the end.
      const options = { checksComments, lastWhenOffset, chunkEnd, peg$library: true, peg$currPos: offset };
      const chunk = parse(text, options) as unknown as ChunkResult;
      if (chunk.peg$currPos < chunkEnd) chunk.peg$throw?.();
      chunks.push(chunk.peg$result);
      offset = chunk.peg$currPos;
    }
    return chunks.flat();
  } catch (error) {
    throw error instanceof PeggySyntaxError ? toCqlError(error as unknown as ParseFailure, text) : error;
  }
}

// String operations that count code points, as CQL does. An `index` counts UTF-16 code units.

const getCodeUnitCount = (text: string, index: number): number =>
  (text.codePointAt(index) as number) > 0xffff ? 2 : 1;

function skipCodePoints(text: string, startIndex: number, count: number): number {
  let index = startIndex;
  for (let i = 0; i < count && index < text.length; i++) index += getCodeUnitCount(text, index);
  return index;
}

export function countCodePoints(text: string): number {
  let count = 0;
  for (let index = 0; index < text.length; index += getCodeUnitCount(text, index)) count++;
  return count;
}

/** `start` is 1-based. As in SQL, positions below 1 are empty, but count toward `count`. */
export function getSubstring(text: string, start: number | bigint, count: number | bigint = Infinity): string {
  const skippedCount = Number(start) - 1;
  const startIndex = skipCodePoints(text, 0, skippedCount);
  return text.slice(startIndex, skipCodePoints(text, startIndex, Number(count) + Math.min(skippedCount, 0)));
}

export function trimStart(text: string, characters = " "): string {
  let index = 0;
  while (index < text.length && characters.includes(text.slice(index, index + getCodeUnitCount(text, index)))) {
    index += getCodeUnitCount(text, index);
  }
  return text.slice(index);
}

export function trimEnd(text: string, characters = " "): string {
  let end = text.length;
  while (end > 0) {
    const start = end - getCodeUnitCount(text, end - 2);
    if (!characters.includes(text.slice(start, end))) break;
    end = start;
  }
  return text.slice(0, end);
}

const ANY_SEQUENCE = -1;
const ANY_CHARACTER = -2;

/** Compiles a LIKE `pattern`. It backtracks only to the last `%`, so it runs in O(text length × pattern length). */
export function createLikeMatcher(pattern: string, escapeCharacter?: string): (text: string) => boolean {
  const tokens: number[] = [];
  let isEscaped = false;
  for (const character of pattern) {
    const wildcard = character === "%" ? ANY_SEQUENCE : character === "_" ? ANY_CHARACTER : undefined;
    const isEscape: boolean = !isEscaped && character === escapeCharacter;
    if (!isEscape) tokens.push((isEscaped ? undefined : wildcard) ?? (character.codePointAt(0) as number));
    isEscaped = isEscape;
  }
  return (text) => {
    let index = 0;
    let tokenIndex = 0;
    let backtrackIndex = 0;
    let backtrackTokenIndex = -1;
    while (index < text.length) {
      if (tokens[tokenIndex] === ANY_SEQUENCE) {
        backtrackTokenIndex = ++tokenIndex;
        if (tokenIndex === tokens.length) return true;
        backtrackIndex = index;
      } else if (tokens[tokenIndex] === ANY_CHARACTER || tokens[tokenIndex] === text.codePointAt(index)) {
        index += getCodeUnitCount(text, index);
        tokenIndex++;
      } else {
        if (backtrackTokenIndex < 0) return false;
        backtrackIndex += getCodeUnitCount(text, backtrackIndex);
        index = backtrackIndex;
        tokenIndex = backtrackTokenIndex;
      }
    }
    while (tokens[tokenIndex] === ANY_SEQUENCE) tokenIndex++;
    return tokenIndex === tokens.length;
  };
}

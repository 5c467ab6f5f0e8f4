// curl -d strips line breaks, so a line comment extends to the end of the file, and the part before it may still parse.

const CLAUSE_KEYWORD = /(?:WHERE|AND|OR|HAVING|JOIN|UNION|GROUP BY)\s/;
const LEADING_CLAUSE_KEYWORD = new RegExp(`^\\W*${CLAUSE_KEYWORD.source}`, "i");

export function hidesStatement(comment: string): boolean {
  return /REGISTER\s+(STREAM|FUNCTION|QUERY)\s/i.test(comment);
}

/** Whether `comment` has prose and then the rest of the statement that `precedingText` leaves unterminated. */
export function hidesClause(precedingText: string, comment: string): boolean {
  // A comment that begins with a clause disables that clause on purpose.
  if (precedingText.trimEnd().endsWith(";") || LEADING_CLAUSE_KEYWORD.test(comment)) return false;
  // Prose has these words too, so a keyword counts only before an operator or another keyword.
  const keywordIndex = comment.search(CLAUSE_KEYWORD);
  const hasClause = keywordIndex >= 0 && /[<>=]|\b(BY|SELECT|IS|IN|LIKE|BETWEEN)\b/.test(comment.slice(keywordIndex));
  return hasClause || comment.trimEnd().endsWith(";");
}

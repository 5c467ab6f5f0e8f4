const KEYWORD_LIST = `ALL AND AS ASC BETWEEN BY CASE CAST DESC DISTINCT DSTREAM ELSE END EXCEPT FALSE FROM FUNCTION
  GROUP HAVING IN INNER INTERSECT INTERVAL IS ISTREAM JOIN LEFT LIKE LIMIT NOT NOW NULL ON OR ORDER OUTER PARTITION
  QUERY QUERY_ATTRIBUTE RANGE REGISTER RETURNS ROWS RSTREAM SELECT SET SLIDE STREAM THEN TRUE TRY_CAST UNBOUNDED UNION
  WHEN WHERE`;
/** The editor highlights these words, and generated CQL quotes them when they are used as identifiers. */
export const KEYWORDS: ReadonlySet<string> = new Set(KEYWORD_LIST.split(/\s+/));

export function quoteIdentifier(name: string): string {
  const isPlainIdentifier = /^[\p{L}_][\p{L}\d_]*$/u.test(name) && !KEYWORDS.has(name.toUpperCase());
  return isPlainIdentifier ? name : `"${name.replaceAll('"', '""')}"`;
}

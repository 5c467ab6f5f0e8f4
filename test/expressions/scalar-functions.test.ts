import { expect, test } from "vitest";
import { CodeBuilder } from "../../src/common/code-builder.ts";
import { CALLABLE_SCALAR_NAMES } from "../../src/cql/binder/function-names.ts";
import { canThrow, compileExpression } from "../../src/expressions/compiler.ts";
import { formatValue } from "../../src/types/sql-types.ts";
import { planFile } from "../support/plan.ts";

const STREAM = "REGISTER STREAM s (i INT, big BIGINT, nan DOUBLE, n INT NULL, k VARCHAR, ts TIMESTAMP)";
const ROW = [7, 2n ** 53n + 1n, NaN, null, "a😀c", Date.UTC(2026, 0, 31, 9, 5, 7, 250) * 1000];

function bindSelectItem(text: string) {
  const [query] = planFile(`${STREAM}; REGISTER QUERY q SELECT ${text} FROM s`, []).queries;
  if (query.kind !== "select" || query.relation.kind !== "select") expect.unreachable();
  return query.relation.items[0];
}

function evaluateExpression(text: string) {
  const [item, builder] = [bindSelectItem(text), new CodeBuilder()];
  const value = builder.build(`return (row) => ${compileExpression(item, (i) => `row[${i}]`, builder)}`)(ROW);
  expect(value).not.toBe(-0);
  if (value === null) expect(item.nullable).toBe(true);
  return value === null ? "NULL" : formatValue(item.type, value);
}

const CASES = `
-7 / 2 → -3 · i / 0 → NULL · -i % 7 → 0 · 0 * -i → 0 · 2147483647 + i → 2147483654 · big - 2 → 9007199254740991 · big * 2 → 18014398509481986
+i - -1 → 8 · MOD(7.5, 2) → 1.5 · 0.1D + 0.2 → 0.3 · 1D / 3 → 0.33333333333333333333333333333333333333 · 1D % 0 → NULL · n + 1 → NULL
big = 9007199254740992.0 → false · big > 9007199254740992.0 → true · big = 9007199254740993D → true · i = 7.0 → true
nan = nan → true · nan > 1e308 → true · nan > 1D → true · 1 < nan → true · k < 'a\uffff' → false · ts > '2026-01-31' → true
n > 1 AND FALSE → false · n > 1 AND TRUE → NULL · n > 1 OR i = 7 → true · NOT n = 1 → NULL · n IS NULL → true · i IS NOT NULL → true
i = 7 OR big * big > 0 → true · i + 1 BETWEEN 8 AND 8.5 → true · i NOT BETWEEN n AND 3 → true · i NOT IN (1, NULL) → NULL · i IN (1, 2, 3, 4, 7) → true
CASE WHEN i > 9 THEN big * big WHEN n = 1 THEN 2 ELSE 0.5 END → 0.5 · CASE i + 0 WHEN 1 THEN 'a' WHEN 7 THEN 'b' END → b · CASE n WHEN NULL THEN 1 END → NULL
COALESCE(n, i, big * big) → 7 · IFNULL(NULL, 'x') → x · NULLIF(i + 0, 7) → NULL · NULLIF(i, n) → 7 · LEAST(i, 2.5) → 2.5 · GREATEST(k, 'b') → b
NULLIF(big, 9007199254740992.0) → 9007199254740993 · NULLIF(big - 1, 9007199254740992.0) → NULL · NULLIF(9007199254740992.0, big) → 9007199254740992
NULLIF(7, 7D) → NULL · NULLIF(nan, 1D) → NaN · NULLIF(nan, nan) → NULL · NULLIF(i, 7D) → NULL · NULLIF(i, 0.5) / 2 → 3 · NULLIF(n, 1D) → NULL · NULLIF(NULL, 1.5) → NULL
NULLIF((REAL)0.1, 0.1) → NULL · NULLIF((REAL)0.1, (DOUBLE)0.1) → 0.1 · NULLIF(ts, '2026-01-31 09:05:07.250000001') → 2026-01-31T09:05:07.250Z · NULLIF('2026-01-31', CAST(ts AS DATE)) → NULL
(INT)-2.9 → -2 · (DECIMAL)i / 2 → 3.5 · CAST(2.345D AS DECIMAL(4, 2)) → 2.35 · CAST(ts AS DATE) → 2026-01-31 · CAST(ts AS TIME) → 09:05:07
CAST(k AS CHAR(2)) → a😀 · TRY_CAST(k AS INT) → NULL · TRY_CAST(128 AS TINYINT) → NULL · CAST(' 12 ' AS DOUBLE) → 12 · CAST(i AS BOOLEAN) → true
ABS(-big) → 9007199254740993 · SIGN(-2D) → -1 · ROUND(-2.5) → -3 · ROUND(1.005, 2) → 1.01 · ROUND(1250, -2) → 1300 · TRUNC(-0.5D) → 0
FLOOR(-1.5D) → -2 · CEIL(-0.5) → 0 · CEILING(1.2) → 2 · DFLOOR(1.9) → 1 · SQRT(4) → 2 · POWER(2, 10) → 1024 · POW(2, -1) → 0.5 · EXP(0) → 1 · LN(1) → 0
CEIL((REAL)0.1, 1) → 0.1 · FLOOR((REAL)0.7, 1) → 0.7 · ROUND((REAL)2.675, 2) → 2.68 · ROUND((REAL)nan, 1) → NaN · TRUNC((REAL)-1.5) → -1
LOG10(100) → 2 · LOG2(8) → 3 · DEGREES(PI()) → 180 · COS(RADIANS(180)) → -1 · SIN(ASIN(1)) → 1 · ACOS(1) → 0 · TAN(0) → 0 · ATAN(1) = ATAN2(2, 2) → true
SINH(0) → 0 · COSH(0) → 1 · TANH(99) → 1 · k || i → a😀c7 · CONCAT(k, n) → NULL · UPPER(k) → A😀C · LOWER('AB') → ab · LENGTH(k) → 3 · SPLENGTH(k) → 3
CHAR_LENGTH('') → 0 · TRIM('  a ') → a · TRIM(LEADING 'x' FROM 'xax') → ax · LTRIM(' a') → a · RTRIM(k, 'c😀') → a · REPLACE('aa', 'a', '$&') → $&$&
SUBSTRING(k FROM 2 FOR 1) → 😀 · SUBSTR(k, 0, 2) → a · k LIKE 'a_c' → true · k LIKE 'A%' → false · 'a%' LIKE '%!%' ESCAPE '!' → true
'${"a".repeat(200)}' LIKE '${"%a".repeat(50)}b' → false · LEQ(k, k) → 1 · LGE('a', 'b') → 0 · LGT('b', 'a') AND TRUE → true · LLE(k, k) = 1 → true · LLT(k, k) → 0
REGEXP_SEARCH(k, '(?i)^A.C$') → 1 · REGEXP_FIRSTSEARCH('a-1 b', '[\\w-.]+') → a-1 · REGEXP_REPLACE('abab', '(a)b', '$1') → aab · DECIMAL_TOSTRING(1.50D) → 1.5
ts - INTERVAL 5 MINUTE → 2026-01-31T09:00:07.250Z · DATE '2026-01-01' + INTERVAL '1' DAY → 2026-01-02T00:00:00.000Z · EXTRACT(HOUR FROM ts) → 9
EXTRACT(WEEK FROM DATE '2027-01-01') → 53 · DATE_TRUNC('week', ts) → 2026-01-26T00:00:00.000Z · TIMEDIFF('2026-01-31 09:05:00', ts) → 7250
TIMEDIFF('00:00:01', NUMBER_TOTIME(3000)) → 2000 · '2026-01-31' = CAST(ts AS DATE) → true · TIMEDIFF('2026-01-30', CAST(ts AS DATE)) → 86400000
COALESCE('2020-01-01', CAST(ts AS DATE)) → 2020-01-01 · CASE .5 WHEN .5 THEN 1 END → 1 · ROUND(COT(PI() / 4), 9) → 1
REGEXP_REPLACE(k, '(a)(x)?', '$0$2$10\\$1$&') → aa0$1$&😀c · REGEXP_SEARCH('a]}', '\\Aa]}\\z') → 1 · REGEXP_FIRSTSEARCH('ab a.', '\\Qa.\\E') → a.
REGEXP_FIRSTSEARCH('éあab_1', '[\\p{Alpha}_]+\\p{Digit}{1,2}') → ab_1 · REGEXP_FIRSTSEARCH('aコーヒー', '\\p{InKatakana}+') → コーヒー
REGEXP_FIRSTSEARCH('1é[', '\\p{L}\\P{Alnum}') → é[ · REGEXP_FIRSTSEARCH('a\\[.', '\\\\[\\[]\\.') → \\[.`;

test.each(
  CASES.trim()
    .split(/\n| · /)
    .map((testCase) => testCase.split(" → ")),
)("%s evaluates to %s", (text, expected) => {
  expect(evaluateExpression(text)).toBe(expected);
});

test("every callable scalar function has a test case", () => {
  expect(CALLABLE_SCALAR_NAMES.filter((name) => !new RegExp(`\\b${name}\\(`).test(CASES))).toEqual([]);
});

test.each([
  "big * big",
  "-9223372036854775808 / -1",
  "ABS(-9223372036854775808)",
  "CAST(k AS INT)",
  "(INT)nan",
  "nan + 1D",
  "TRY_CAST(big * big AS INT)",
])("%s throws EVALUATION_FAILED", (text) => {
  expect(canThrow(bindSelectItem(text))).toBe(true);
  expect(() => evaluateExpression(text)).toThrow(expect.objectContaining({ code: "EVALUATION_FAILED" }));
});

test("an integer comparison compiles to the JavaScript operator", () => {
  expect(compileExpression(bindSelectItem("i >= 9000"), () => "price", new CodeBuilder())).toBe("(price >= 9000)");
});

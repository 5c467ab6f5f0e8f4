// Generates random query files and inputs. Every stream and query has the same four columns, so any can be the input of any other.
import type { Value } from "../../../src/types/value.ts";
import type { InstantInput, Row } from "./harness.ts";

/** All times and durations are multiples of this. */
export const TICK = 1_000_000;

const COLUMNS = ["k", "v", "w", "d"];
const DECLARATION = "(k VARCHAR NULL, v BIGINT NULL, w DOUBLE NULL, d DECIMAL NULL)";
const CONSTANTS = ["'a'", "1L", "0.5", "1.5D"];
const COMMON_VALUES: Value[][] = [
  ["1", "2", "3"],
  [0, 1, 2, 3],
  [0.1, 0.5, 1, -2.25],
  ["0", "1.5", "-0.001"],
];
const EDGE_VALUES: Value[][] = [
  ["", "a", "1,2", "null", "😀", "\uffff"],
  [-1, 2 ** 53 - 1, 2n ** 53n, 2n ** 63n - 1n, -(2n ** 63n)],
  [-0, 1e17, -1e17, 1e-30, 1.7e308, -1.7e308, Infinity, -Infinity, Number.NaN],
  ["9".repeat(38), `-0.${"3".repeat(37)}`],
];

export class CaseGenerator {
  readonly #streams = ["s", "r"];
  readonly #relations: string[] = [];
  readonly #slides = new Set<string>();
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x2c1b3c6d);
  }

  /** Mulberry32 */
  #nextRandom() {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  nextBoolean(probability: number) {
    return this.#nextRandom() < probability;
  }

  #pick<T>(...options: T[]): T {
    return options[Math.floor(this.#nextRandom() * options.length)];
  }

  #generateList<T>(counts: number[], create: (index: number) => T): T[] {
    return Array.from({ length: this.#pick(...counts) }, (_, index) => create(index));
  }

  generateInstants(): InstantInput[] {
    const edgeProbability = this.#pick(0, 0.05, 0.25);
    const generateTuple = (): Row =>
      COLUMNS.map((_, i) =>
        this.nextBoolean(0.1)
          ? null
          : this.#pick(...(this.nextBoolean(edgeProbability) ? EDGE_VALUES : COMMON_VALUES)[i]),
      );
    let time = this.#pick(-5, 0, 1_800_000_001) * TICK;
    const lateProbability = this.#pick(0, 0.3, 0.6);
    const generateTupleTime = () => time - (this.nextBoolean(lateProbability) ? this.#pick(1, 1, 2, 3, 5) : 0) * TICK;
    return this.#generateList([3, 6, 10, 16], () => {
      time += (this.nextBoolean(0.03) ? 20 : this.#pick(0, 0, 1, 1, 1, 2, 3)) * TICK;
      return {
        time,
        tupleTimes: { s: generateTupleTime(), r: generateTupleTime() },
        tuples: {
          s: this.#generateList([0, 1, 1, 2, 4], generateTuple),
          r: this.#generateList([0, 0, 1, 2], generateTuple),
        },
      };
    });
  }

  generateFile() {
    const streams = this.#streams.map((name) => `REGISTER STREAM ${name} ${DECLARATION}`);
    const queries = this.nextBoolean(0.1)
      ? this.#generateLookupJoin()
      : this.#generateList([1, 1, 2, 3], (i) => this.#generateQuery(`q${i}`));
    return [...streams, ...queries.map((query, i) => `REGISTER QUERY q${i} ${query}`)].join(";\n");
  }

  /** A stream joins a grouped relation, usually by all its keys. Independent random choices would rarely produce that. */
  #generateLookupJoin() {
    const keys = COLUMNS.filter(() => this.nextBoolean(0.4));
    const items = this.#generateItems((i) =>
      keys.includes(COLUMNS[i]) ? `a.${COLUMNS[i]}` : this.#generateAggregate(i, ["a"], true),
    );
    const groupBy = keys.length > 0 ? `GROUP BY ${keys.map((key) => `a.${key}`)}` : "";
    const having = this.nextBoolean(0.3) ? "HAVING COUNT(*) > 1" : "";
    const where = this.nextBoolean(0.3) ? `WHERE ${this.#generateCondition(["a"], true)}` : "";
    const on = [
      ...COLUMNS.filter((name) => this.nextBoolean(keys.includes(name) ? 0.95 : 0.05)).map(
        (name) => `b.${name} = a.${name}`,
      ),
      this.nextBoolean(0.3) ? this.#generateCondition(["a", "b"], true) : "1 = 1",
    ];
    return [
      `SELECT ${items} FROM ${this.#pick("s", "r")}[${this.#generateWindow()}] a ${groupBy} ${having}`,
      `SELECT ${this.#generateItems((i) => this.#generateKey(i, ["a"]))} FROM q0 a ${where}`,
      `ISTREAM (SELECT ${this.#generateItems((i) => this.#generateColumn(i, ["a", "b", "b"]))}
        FROM s[NOW] a ${this.#pick("", "LEFT")} JOIN ${this.#pick("q0", "q0", "q1")} b
        ON ${(this.nextBoolean(0.5) ? on : on.toReversed()).join(" AND ")})`,
    ];
  }

  #generateQuery(name: string) {
    const form = this.#pick(
      "",
      "",
      "",
      "ISTREAM",
      "ISTREAM",
      "ISTREAM",
      "DSTREAM",
      "RSTREAM[1]",
      "RSTREAM[3]",
      "RSTREAM",
      "RSTREAM",
      "filter",
    );
    const text =
      form === "filter"
        ? `SELECT ${this.#generateItems((i) => this.#generateScalar(i, ["a"], true))} FROM ${this.#pickPreferringLast(this.#streams)} a
           WHERE ${this.#generateCondition(["a"], true)}`
        : this.#generateRelation();
    for (const [slide] of text.matchAll(/SLIDE \d+/g)) this.#slides.add(slide);
    (form === "" ? this.#relations : this.#streams).push(name);
    if (form === "" || form === "filter") return text;
    // RSTREAM needs a period if it reads different slides.
    return `${form === "RSTREAM" && this.#slides.size > 1 ? "RSTREAM[2]" : form} (${text})`;
  }

  #pickPreferringLast(names: string[]) {
    return this.#pick(...names, names[names.length - 1]);
  }

  #generateRelation() {
    const generateOperand = () =>
      `${this.#pick("UNION", "UNION ALL", "UNION ALL", "EXCEPT", "INTERSECT")} ${this.#generateSelect(false)}`;
    return this.nextBoolean(0.15)
      ? [this.#generateSelect(false), ...this.#generateList([1, 1, 2], generateOperand)].join(" ")
      : this.#generateSelect(true);
  }

  #generateWindow() {
    const [size, other] = [this.#pick(1, 2, 3), this.#pick(1, 2, 3)];
    return this.#pick(
      "NOW",
      "NOW",
      "UNBOUNDED",
      `ROWS ${size + this.#pick(0, 4)}`,
      `PARTITION BY ${this.#pick("k", "w", "v, k")} ROWS ${size}`,
      `RANGE ${size + this.#pick(0, 3)}`,
      `RANGE ${size} SLIDE ${size}`,
      `RANGE ${size + this.#pick(0, 2)} SLIDE ${other}`,
    );
  }

  #generateSelect(mayOrder: boolean) {
    const aliases = this.#generateList([1, 1, 1, 1, 2, 2, 2, 3], (i) => "abc"[i]);
    const sources = aliases.map(() =>
      this.#relations.length > 0 && this.nextBoolean(0.6)
        ? this.#pickPreferringLast(this.#relations)
        : `${this.#pickPreferringLast(this.#streams)}[${this.#generateWindow()}]`,
    );
    // A tumbling aggregate evaluates a tuple on arrival, so it would throw earlier than the reference.
    const mayThrow = sources.length > 1 || !/RANGE (\d) SLIDE \1/.test(sources[0]);
    const from = sources.map((source, i) => {
      const join = i === 0 ? "" : this.#pick(",", "JOIN", "LEFT JOIN");
      const on = join.endsWith("JOIN") ? ` ON ${this.#generateConditions(aliases.slice(0, i + 1), true)}` : "";
      return `${join} ${source} ${aliases[i]}${on}`;
    });
    const where = this.nextBoolean(0.6) ? `WHERE ${this.#generateConditions(aliases, mayThrow)}` : "";

    const grouped = this.nextBoolean(0.45);
    const keys = COLUMNS.map((_, i) => (grouped && this.nextBoolean(0.25) ? this.#generateKey(i, aliases) : undefined));
    const hasArrivalOrder = sources.length === 1 && sources[0].includes("[");
    const generateValue = (i: number) =>
      grouped
        ? (keys[i] ?? this.#generateAggregate(i, aliases, hasArrivalOrder))
        : this.#generateScalar(i, aliases, mayThrow);
    const groupBy = keys.some(Boolean) ? `GROUP BY ${keys.filter(Boolean).join(", ")}` : "";
    const having = grouped && this.nextBoolean(0.25) ? `HAVING ${generateValue(1)} ${this.#pick("<", ">")} 2` : "";

    const distinct = this.nextBoolean(0.2);
    const items = COLUMNS.map((_, i) => (i !== 1 && this.nextBoolean(0.4) ? CONSTANTS[i] : generateValue(i)));
    const generateSortKey = () =>
      `${distinct || this.nextBoolean(0.5) ? this.#pick(...COLUMNS) : `COALESCE(${generateValue(2)}, 0.5)`} ${this.#pick("", "DESC")}`;
    const order =
      mayOrder && this.nextBoolean(0.25)
        ? `ORDER BY ${this.#generateList([1, 2], generateSortKey)} LIMIT ${this.#pick(1, 2, 4)}`
        : "";
    return `SELECT ${distinct ? "DISTINCT" : ""} ${this.#generateItems((i) => items[i])}
      FROM ${from.join(" ")} ${where} ${groupBy} ${having} ${order}`;
  }

  #generateItems(generateItem: (column: number) => string) {
    return COLUMNS.map((name, i) => `${generateItem(i)} AS ${name}`).join(", ");
  }

  #generateColumn(column: number, aliases: string[]) {
    return `${this.#pick(...aliases)}.${COLUMNS[column]}`;
  }

  #generateKey(column: number, aliases: string[]) {
    const name = this.#generateColumn(column, aliases);
    return this.nextBoolean(0.2) ? `COALESCE(${name}, ${CONSTANTS[column]})` : name;
  }

  #generateScalar(column: number, aliases: string[], mayThrow: boolean) {
    const sum = column === 1 && mayThrow && this.nextBoolean(0.15);
    return sum
      ? `${this.#generateColumn(1, aliases)} + ${this.#generateColumn(1, aliases)}`
      : this.#generateKey(column, aliases);
  }

  #generateAggregate(column: number, aliases: string[], hasArrivalOrder: boolean) {
    const argument = this.#generateKey(column, aliases);
    const anyColumn = this.#generateColumn(this.#pick(0, 1, 2, 3), aliases);
    const [x, y] = [
      this.#generateColumn(this.#pick(1, 2), aliases),
      this.#generateColumn(this.#pick(1, 2, 3), aliases),
    ];
    const extremum = `${this.#pick("MIN", "MAX", ...(hasArrivalOrder ? ["FIRST", "LAST"] : []))}(${argument})`;
    const variance = `${this.#pick("VAR", "VAR_POP", "STDDEV", "STDDEV_POP")}(${y})`;
    const bivariate = `${this.#pick("COVAR", "COVAR_POP", "CORREL")}(${x}, ${y})`;
    const others = [
      [],
      ["COUNT(*)", `COUNT(${anyColumn})`, `COUNT(DISTINCT ${anyColumn})`, `SUM(${argument})`],
      [
        `SUM(${argument})`,
        `AVG(${x})`,
        `MEDIAN(${x})`,
        `PERCENTILE(${x}, ${this.#pick(0, 0.3, 1)})`,
        variance,
        bivariate,
      ],
      [`SUM(${argument})`, `AVG(${argument})`, `PERCENTILE(${argument}, 0.3)`],
    ];
    const call = this.#pick(extremum, extremum, ...others[column]);
    const allowsDistinct = /^(?!FIRST|LAST)\w+\([\w.]+\)$/.test(call);
    return allowsDistinct && this.nextBoolean(0.15) ? call.replace("(", "(DISTINCT ") : call;
  }

  #generateConditions(aliases: string[], mayThrow: boolean) {
    return this.#generateList([1, 1, 2, 3], () => this.#generateCondition(aliases, mayThrow)).join(" AND ");
  }

  #generateCondition(aliases: string[], mayThrow: boolean): string {
    const column = this.#pick(0, 0, 1, 1, 2, 3);
    if (aliases.length > 1 && this.nextBoolean(0.55)) {
      const leftAlias = this.#pick(...aliases);
      const others = aliases.filter((alias) => alias !== leftAlias);
      return `${this.#generateKey(column, [leftAlias])} ${this.#pick("=", "=", "=", "<=")} ${this.#generateKey(column, others)}`;
    }
    const name = this.#generateColumn(column, aliases);
    if (mayThrow && this.nextBoolean(0.2)) {
      return this.#pick(
        `CAST(${this.#generateColumn(0, aliases)} AS INT) > 1`,
        `${this.#generateScalar(1, aliases, true)} * 2 > 1`,
      );
    }
    return this.#pick(
      `${name} ${this.#pick("<>", ">=", "<=")} ${CONSTANTS[column]}`,
      `${name} IS NOT NULL`,
      `(${name} IS NULL OR ${this.#generateColumn(1, aliases)} > 0)`,
    );
  }
}

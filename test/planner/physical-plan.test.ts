import { deserialize, serialize } from "node:v8";
import { describe, expect, test } from "vitest";
import { createPhysicalPlan } from "../../src/planner/create-physical-plan.ts";
import { explainQuery } from "../../src/planner/explain.ts";
import type { PhysicalSelectQuery } from "../../src/planner/physical-plan.ts";
import { planFile, toPhysicalPlan } from "../support/plan.ts";

const STREAMS = "REGISTER STREAM s (v BIGINT, k VARCHAR); REGISTER STREAM r (k VARCHAR, w DOUBLE);";
const TOTALS = "SELECT COUNT(*) AS n, k FROM s[UNBOUNDED] GROUP BY k";

/** Names the queries q0, q1 and so on. */
function planQueries(queries: string[], isEventTime?: boolean[], streams = STREAMS) {
  const text = streams + queries.map((query, i) => `REGISTER QUERY q${i} ${query};`).join("");
  return toPhysicalPlan(planFile(text, []), isEventTime);
}

const planLastQuery = (...queries: string[]) => planQueries(queries).queries.at(-1) as PhysicalSelectQuery;
const getIds = ({ nodes }: PhysicalSelectQuery) => nodes.map(({ id }) => id);
const findNode = ({ nodes }: PhysicalSelectQuery, id: string) => nodes.find((node) => node.id === id);
const joinGenerated = (count: number, create: (i: number) => string, separator: string) =>
  Array.from({ length: count }, (_, i) => create(i)).join(separator);

test("is frozen, and survives the structured clone that sends it to a runner", () => {
  const plan = planQueries([TOTALS, "ISTREAM (SELECT v, n FROM s[NOW] JOIN q0 ON s.k = q0.k)"]);
  const queries = plan.queries as PhysicalSelectQuery[];
  const objects = [plan, ...plan.timeDomains, ...queries, ...queries.flatMap(({ nodes }) => [nodes, ...nodes])];
  expect(objects.filter((object) => !Object.isFrozen(object))).toEqual([]);
  expect(deserialize(serialize(plan))).toEqual(plan);
});

test("puts streams in one time domain only if a query joins them", () => {
  const separate = ["SELECT w FROM r", "SELECT v FROM s"];
  expect(planQueries(separate).timeDomains).toMatchObject([
    { streamIndexes: [0], queryIndexes: [1] },
    { streamIndexes: [1], queryIndexes: [0] },
  ]);
  expect(planQueries([...separate, "SELECT v, w FROM q0[NOW], q1[NOW]"]).timeDomains).toMatchObject([
    { streamIndexes: [0, 1], queryIndexes: [0, 1, 2] },
  ]);
});

describe("operator ids and state", () => {
  test("numbers sources in text order, whatever the join order", () => {
    const query = planLastQuery("SELECT 1 FROM s[ROWS 1] a, s[ROWS 2] b, s[ROWS 3] c WHERE a.v = c.v AND c.v = b.v");
    const windows = query.nodes.flatMap((node) => (node.kind === "window" ? [[node.id, node.window]] : []));
    expect(windows).toMatchObject([
      ["window:0", { rowCount: 1 }],
      ["window:2", { rowCount: 3 }],
      ["window:1", { rowCount: 2 }],
    ]);
    expect(getIds(query).filter((id) => /^join:\d$/.test(id))).toEqual(["join:2", "join:1"]);
  });

  test("continues the numbering across set operations, and counts probe-only sources", () => {
    const query = planLastQuery("ISTREAM (SELECT v FROM s[NOW] UNION ALL SELECT v FROM s[NOW], r[ROWS 1])");
    expect(query.nodes.filter(({ stateSchema }) => stateSchema).map(({ id }) => id)).toEqual(["window:2"]);
    expect(findNode(query, "unionAll:1")).toMatchObject({ inputIds: ["scan:0/project", "join:2"] });
  });

  test("stores the used columns of a window in name order", () => {
    expect(findNode(planLastQuery("SELECT v FROM s[PARTITION BY k ROWS 1]"), "window:0")).toMatchObject({
      stateSchema: { form: "tuples", names: ["k", "v"], version: 2 },
      window: { partitionColumns: [0] },
    });
  });

  test("replays a second scan of a relation through a copy", () => {
    const { replayedNodeIds } = planLastQuery(TOTALS, "SELECT a.n FROM q0 a, q0 b");
    expect([...replayedNodeIds]).toEqual(["scan:0", "scan:1/project"]);
  });
});

describe("windows and retractions", () => {
  test.each([
    ["SELECT v FROM s WHERE v > 0", ["scan", "filterProject"]],
    ["ISTREAM (SELECT v FROM s[UNBOUNDED])", ["scan", "filterProject"]],
    ["DSTREAM (SELECT v FROM s[NOW])", ["scan", "filterProject", "window", "dstream"]],
    ["SELECT k, SUM(v) FROM s[RANGE 2 SLIDE 2] GROUP BY k", ["scan", "aggregate"]],
    ["SELECT k, SUM(v) FROM s[RANGE 4 SLIDE 2] GROUP BY k", ["scan", "filterProject", "window", "aggregate"]],
    ["SELECT COUNT(*) FROM s[UNBOUNDED]", ["scan", "aggregate", "defaultRow"]],
    ["SELECT v FROM s[ROWS 2] WHERE v > 0", ["scan", "filterProject", "window", "filterProject", "materialize"]],
  ])("plans %s as %j", (query, kinds) => {
    expect(planLastQuery(query).nodes.map(({ kind }) => kind)).toEqual(kinds);
  });

  test.each([
    ["UNBOUNDED", "never"],
    ["RANGE 5", "inOrder"],
    ["PARTITION BY k ROWS 2", "anyOrder"],
  ])("gives an aggregate over [%s] the retraction mode %s", (window, retractionMode) => {
    expect(planLastQuery(`SELECT MAX(v) FROM s[${window}]`).nodes.at(-1)).toMatchObject({ retractionMode });
  });

  test("keeps the NOW window of an input that emits in follow-up instants", () => {
    const query = planLastQuery("ISTREAM (SELECT COUNT(*) AS n FROM s[NOW])", "ISTREAM (SELECT n FROM q0[NOW])");
    expect([getIds(query), query.emitsOnFollowUp]).toEqual([["scan:0", "window:0", "toStream"], true]);
  });

  test.each(["SELECT v + 1 FROM s[NOW] WHERE v > 0", "SELECT v, w FROM s[NOW] JOIN r[ROWS 9] ON s.k = r.k"])(
    "plans RSTREAM like ISTREAM over NOW: %s",
    (select) => expect(planLastQuery(`RSTREAM (${select})`)).toEqual(planLastQuery(`ISTREAM (${select})`)),
  );

  test("lists the SLIDE and RSTREAM periods", () => {
    expect(planLastQuery("RSTREAM[3] (SELECT v FROM s[RANGE 4 SLIDE 2])").periods.map(({ count }) => count)).toEqual([
      2e6, 3e6,
    ]);
  });
});

describe("pushdown", () => {
  test.each([
    ["RANGE 5", "v > 0", 1],
    ["ROWS 5", "v > 0", 0],
    ["RANGE 4 SLIDE 2", "v > 0", 1],
    ["RANGE 4 SLIDE 2", "CAST(k AS INT) > 0", 0],
  ])("[%s] with WHERE %s has %i conditions below it", (window, condition, length) => {
    const query = planLastQuery(`SELECT v FROM s[${window}] WHERE ${condition}`);
    expect(findNode(query, "window:0")).toMatchObject({ pushedConditions: { length } });
  });

  test("pushes nothing below RANGE in a time domain with a reference stream", () => {
    const [query] = planQueries(["SELECT v FROM s[RANGE 5], r[ROWS 1] WHERE v > 0"], [true, false]).queries;
    expect(findNode(query as PhysicalSelectQuery, "window:0")).toMatchObject({ pushedConditions: [] });
  });

  test("evaluates a condition that can throw after the others", () => {
    const { nodes } = planLastQuery("SELECT v FROM s WHERE CAST(k AS INT) > 0 AND k <> 'x'");
    expect(nodes[1]).toMatchObject({ conditions: [{ name: "<>" }, { name: ">" }] });
  });
});

describe("joins", () => {
  test("looks up a grouped relation by its unique key", () => {
    const query = planLastQuery(TOTALS, "ISTREAM (SELECT v, n FROM q0 JOIN s[NOW] ON s.k = q0.k)");
    expect(findNode(query, "join:0")).toMatchObject({ isProbeOnly: true, lookupColumns: [1] });
  });

  test("looks up a relation by the first copy of a key that it selects twice", () => {
    const totals = "SELECT k, k AS alias, COUNT(*) AS n FROM s[UNBOUNDED] GROUP BY k";
    const query = planLastQuery(totals, "ISTREAM (SELECT n FROM s[NOW] JOIN q0 ON s.k = q0.k)");
    expect(findNode(query, "join:1")).toMatchObject({ lookupColumns: [1] });
  });

  test("indexes a grouped relation that is joined on other columns", () => {
    const query = planLastQuery(TOTALS, "ISTREAM (SELECT v FROM s[NOW] JOIN q0 ON v = n)");
    expect(findNode(query, "join:1")).toMatchObject({ isProbeOnly: true, lookupColumns: undefined });
  });

  test("uses an equality that can throw as a key only if there is no other", () => {
    const planJoin = (on: string) => findNode(planLastQuery(`SELECT 1 FROM s[NOW] a JOIN s[NOW] b ON ${on}`), "join:1");
    expect(planJoin("a.v + 1 = b.v")).toMatchObject({ left: { keyColumns: { length: 1 } }, conditions: [] });
    expect(planJoin("a.v + 1 = b.v AND a.k = b.k")).toMatchObject({
      left: { keyColumns: { length: 1 } },
      conditions: [{ name: "=" }],
    });
  });
});

test.each([
  ["SELECT k, v * 2 FROM s WHERE v > 0", true],
  ["SELECT * FROM s", true],
  ["SELECT UPPER(k) FROM s", false],
  ["SELECT v FROM s WHERE REGEXP_SEARCH(k, 'a+')", false],
  ["SELECT k FROM q0", false],
])("%s may process column batches: %s", (text, expected) => {
  const { nodes, fields } = planLastQuery(TOTALS, text);
  expect(nodes[1].kind === "filterProject" && nodes[1].batchFields).toEqual(expected ? fields : undefined);
});

describe("at the documented limits", () => {
  test("the plan of a wide join grows with the sum of its sources and columns, not their product", () => {
    const wide = `${STREAMS} REGISTER STREAM t (${joinGenerated(2900, (i) => `c${i} INT`, ",")});`;
    const joins = joinGenerated(63, (i) => `JOIN s[NOW] a${i} ON t.c${i} + 1 = a${i}.v`, " ");
    const [query] = planQueries([`SELECT t.* FROM t[NOW] ${joins}`], undefined, wide).queries;
    const items = (query as PhysicalSelectQuery).nodes.flatMap((node) => ("projection" in node ? node.projection : []));
    expect(items.length).toBeLessThan(3 * 2900);
    expect(explainQuery(query).length).toBeLessThan(100_000);
  });

  test.each([
    ["join", `SELECT 1 FROM ${joinGenerated(64, (i) => `s[NOW] a${i}`, ",")}`, 63],
    ["SELECT of a set operation", joinGenerated(600, () => "SELECT v FROM s[NOW]", " UNION "), 600],
  ])("planning yields to the event loop after each %s", (_, text, minYieldCount) => {
    const planning = createPhysicalPlan(planFile(`${STREAMS} REGISTER QUERY q ${text}`, []), [true, true]);
    expect([...planning].length).toBeGreaterThanOrEqual(minYieldCount);
  });

  test.each([
    ["600 unions", joinGenerated(600, () => "SELECT v FROM s[NOW]", " UNION ")],
    ["200,000 ORDER BY keys", `SELECT v FROM s[NOW] ORDER BY ${joinGenerated(200_000, () => "k", ",")} LIMIT 1`],
  ])("plans, clones and explains %s without a stack overflow", (_, text) => {
    expect(explainQuery(deserialize(serialize(planLastQuery(text))))).toMatch(/^scan s\n/);
  });
});

describe("explainQuery", () => {
  test.each([
    ["SELECT k, v * 2 FROM s WHERE v > 1 AND k <> 'a'", ["scan s", "filter (v > 1) AND (k <> 'a'); project k, v * 2"]],
    [
      "ISTREAM (SELECT s.k, n FROM s[NOW] LEFT JOIN q0 AS t ON s.k = t.k WHERE v > 1)",
      [
        "scan s",
        "filter s.v > 1; project s.k",
        "lookup left join on s.k = t.k; left input not stored:",
        "  scan q0 as t",
        "istream: output the inserted rows",
      ],
    ],
    [
      "RSTREAM (SELECT k FROM s[RANGE 1 MINUTE SLIDE 1 MINUTE] GROUP BY k ORDER BY MAX(v) DESC LIMIT 3)",
      [
        "scan s",
        "window [RANGE 1 MINUTE SLIDE 1 MINUTE], storing only groups; aggregate MAX(v); group by k",
        "top 3 by MAX(v) DESC",
        "rstream: output all rows every 1 MINUTE",
      ],
    ],
    [
      "SELECT FIRST(v) FROM s[PARTITION BY k ROWS 2] EXCEPT SELECT v FROM s[RANGE 3], r[ROWS 1] WHERE v < w",
      [
        "scan s",
        "project k, v",
        "window [PARTITION BY k ROWS 2]",
        "aggregate FIRST(v)",
        "except:",
        "  scan s",
        "  project s.v",
        "  window [RANGE 3 SECOND]",
        "  nested loop join; join filter s.v < r.w:",
        "    scan r",
        "    project r.w",
        "    window [ROWS 1]",
        "materialize",
      ],
    ],
    [
      "SELECT k FROM s[UNBOUNDED] ORDER BY v LIMIT 2",
      ["scan s", "project k, v", "window [UNBOUNDED], retaining the top 2 by v", "top 2 by v"],
    ],
  ])("lists the nodes of %s", (text, lines) => {
    expect(explainQuery(planLastQuery(TOTALS, text)).split("\n")).toEqual(lines);
  });
});

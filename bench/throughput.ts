// End-to-end throughput of the five workloads, and of other data shapes, time settings, queries and output formats.
import { startBroker } from "../test/support/broker.ts";
import { AUCTIONS, BIDS, type Bid, createCallQuery, generateInput, type InputShape, WORKLOADS } from "./data.ts";
import {
  BenchmarkServer,
  formatRate,
  measureSeconds,
  printResult,
  runOnNewServer,
  scaleCount,
  selectCases,
} from "./harness.ts";

const generateQueryInput = (cql: string, shape: Partial<InputShape> = {}) =>
  generateInput({ bidCount: scaleCount(2e6), hasAuctions: cql.includes("STREAM auctions"), ...shape });

function printRatio(name: string, measurement: string, slowdown: number, maxSlowdown: number) {
  printResult(
    name,
    `${measurement}, ${slowdown.toFixed(1)}x the time (at most ${maxSlowdown}x)`,
    slowdown <= maxSlowdown,
  );
}

export async function benchmarkWorkloads() {
  for (const [name, queries] of selectCases(WORKLOADS)) {
    for (const count of [scaleCount(1e5), scaleCount(5e6)]) {
      const { seconds, megabytes } = await runOnNewServer(
        BIDS + queries,
        generateQueryInput(queries, { bidCount: count }),
      );
      printResult(`${name}, ${count} bids`, `${formatRate(count, seconds)}, ${megabytes} MB`, megabytes < 400);
    }
  }
}

export async function benchmarkCluster() {
  for (const [name, queries] of selectCases(WORKLOADS)) {
    const input = generateQueryInput(queries, { bidCount: scaleCount(5e6) });
    const embedded = await runOnNewServer(BIDS + queries, input);
    const broker = await startBroker();
    const properties = { "store.url": broker.url, "store.replicas": 1 };
    const { seconds, megabytes } = await runOnNewServer(BIDS + queries, input, properties).finally(() =>
      broker.close(),
    );
    printRatio(
      `${name} on one broker`,
      `${formatRate(input.tupleCount, seconds)}, ${megabytes} MB`,
      seconds / embedded.seconds,
      2,
    );
  }
}

const toJson = JSON.stringify;
const createBidsWithType = (column: string, type: string) =>
  BIDS.replace(new RegExp(`${column} \\w+(\\(16\\))?`), `${column} ${type}`);
const EXTRA_COLUMNS = Array.from({ length: 45 }, (_, i) => `c${i}`);

const DATA_CASES: Record<string, Partial<InputShape> & { stream?: string; maxSlowdown?: number }> = {
  "50 columns": {
    stream: BIDS.replace("VARCHAR(16)", `VARCHAR(16), ${EXTRA_COLUMNS.map((name) => `${name} DOUBLE`)}`),
    bidCount: 4e5,
    formatLine: (bid, randomInt) =>
      toJson({ ...bid, ...Object.fromEntries(EXTRA_COLUMNS.map((name) => [name, randomInt(1e5) / 100])) }),
  },
  "long text": {
    stream: createBidsWithType("channel", "VARCHAR"),
    bidCount: 3e5,
    formatLine: (bid) => toJson({ ...bid, channel: bid.channel.repeat(100) }),
  },
  "non-ASCII text": { formatLine: (bid) => toJson({ ...bid, channel: `小川の${bid.channel}é🐟` }) },
  escapes: { formatLine: (bid) => toJson({ ...bid, channel: `"${bid.channel}"\n\\é` }).replace("é", "\\u00e9") },
  "shuffled keys": {
    formatLine: (bid, randomInt) => toJson(Object.fromEntries(Object.entries(bid).sort(() => randomInt(3) - 1))),
  },
  "unknown keys": { formatLine: (bid) => toJson({ host: "a1", ...bid, extra: { tags: [1, 2, "x"] } }) },
  arrays: { bidCount: 4e6, formatLine: (bid) => toJson(Object.values(bid)) },
  BIGINT: {
    stream: createBidsWithType("auction", "BIGINT"),
    formatLine: (bid) => toJson(bid).replace(/"auction":/, `$&9007199254740`),
  },
  DECIMAL: {
    stream: createBidsWithType("price", "DECIMAL(12, 2)"),
    formatLine: (bid, randomInt) => toJson({ ...bid, price: (bid.price * 100 + randomInt(100)) / 100 }),
  },
  "17-digit doubles": {
    stream: createBidsWithType("price", "DOUBLE"),
    formatLine: (bid) => toJson({ ...bid, price: bid.price + 1 / (3 + bid.bidder) }),
  },
  "ISO times": { formatLine: (bid) => toJson({ ...bid, ts: new Date(bid.ts) }) },
  NULLs: {
    stream: createBidsWithType("bidder", "INT NULL"),
    formatLine: (bid, randomInt) => toJson({ ...bid, bidder: [null, undefined, 1][randomInt(3)] }),
  },
  CSV: {
    bidCount: 4e6,
    maxSlowdown: 4,
    csvHeader: "ts,auction,bidder,price,channel",
    formatLine: (bid) => Object.values(bid).join(),
  },
};

export async function benchmarkData() {
  const measureByteRate = async ({ stream = BIDS, bidCount = 2e6, ...shape }: (typeof DATA_CASES)[string]) => {
    const input = generateInput({ ...shape, bidCount: scaleCount(bidCount) });
    return input.byteCount / (await runOnNewServer(stream + WORKLOADS.filter, input)).seconds;
  };
  const baseline = await measureByteRate({});
  printResult("bids", `${Math.round(baseline / 1e6)} MB/s`);
  for (const [name, shape] of selectCases(DATA_CASES)) {
    const rate = await measureByteRate(shape);
    printRatio(name, `${Math.round(rate / 1e6)} MB/s`, baseline / rate, shape.maxSlowdown ?? 3);
  }
}

const TIME_CASES: Record<string, Partial<InputShape> & { settings?: string }> = {
  "distinct timestamps": { bidsPerMs: 1 },
  "processing time": { settings: "SET stream.timestampMode = Server;" },
  "out of order": {
    formatLine: (bid: Bid, randomInt) => toJson({ ...bid, ts: bid.ts - randomInt(1000) }),
  },
  "1% late": {
    formatLine: (bid: Bid, randomInt) => toJson(randomInt(100) > 0 ? bid : { ...bid, ts: bid.ts - 300_000 }),
  },
};

export async function benchmarkTime() {
  for (const [workload, queries] of Object.entries(WORKLOADS)) {
    const cases = selectCases(
      Object.fromEntries(Object.entries(TIME_CASES).map(([name, shape]) => [`${workload}, ${name}`, shape])),
    );
    const baseline = cases.length > 0 ? (await runOnNewServer(BIDS + queries, generateQueryInput(queries))).seconds : 0;
    for (const [name, { settings = "", ...shape }] of cases) {
      const { seconds } = await runOnNewServer(settings + BIDS + queries, generateQueryInput(queries, shape));
      printRatio(name, formatRate(scaleCount(2e6), seconds), seconds / baseline, 3);
    }
  }
}

const createIstreamQuery = (select: string) => `REGISTER QUERY result ISTREAM (${select});`;
const createQueryChain = (length: number) =>
  Array.from({ length }, (_, i) => {
    const [name, from] = [i === length - 1 ? "result" : `q${i}`, i === 0 ? "bids" : `q${i - 1}`];
    return `REGISTER QUERY ${name} SELECT bidder, price + 1 AS price FROM ${from} WHERE price >= ${i};`;
  }).join("");

/** `priceType` is the SQL type of the column `price`. */
type QueryShape = Partial<InputShape> & { priceType?: string };
const createPriceShape = (priceType: string): QueryShape => ({
  priceType,
  formatLine: (bid) => toJson({ ...bid, price: bid.price / 100 }),
});
const createSlidingQuery = (aggregate: string) => WORKLOADS.slide.replace("MAX(price)", aggregate);
/** The OR prevents the planner from evaluating the cheap predicate first. */
const createFilterQuery = (predicate: string) =>
  WORKLOADS.filter.replace("price >= 9000", `(${predicate}) IS NULL OR bidder < 1000`);

const QUERY_CASES: Record<string, [baselineWorkload: keyof typeof WORKLOADS, queries: string, shape?: QueryShape]> = {
  "text keys": [
    "tumble",
    WORKLOADS.tumble.replaceAll("bidder", "channel"),
    { formatLine: (bid) => toJson({ ...bid, channel: `user-${bid.bidder}` }) },
  ],
  "a million keys": ["slide", WORKLOADS.slide.replace("RANGE 10", "RANGE 200"), { bidderCount: 1e6 }],
  "hopping windows": ["tumble", WORKLOADS.tumble.replace("SLIDE 10", "SLIDE 2")],
  "PARTITION BY": [
    "slide",
    createIstreamQuery("SELECT bidder, AVG(price) FROM bids[PARTITION BY bidder ROWS 10] GROUP BY bidder"),
  ],
  "three-way join": [
    "join",
    `${AUCTIONS} ${createIstreamQuery(`SELECT b.price, a.seller, c.price FROM bids[NOW] b, auctions[RANGE 10] a,
      bids[PARTITION BY bidder ROWS 1] c WHERE b.auction = a.id AND c.bidder = a.seller`)}`,
  ],
  "left join": [
    "join",
    `${AUCTIONS} ${createIstreamQuery("SELECT b.price, a.seller FROM bids[RANGE 1] b LEFT JOIN auctions[RANGE 10] a ON b.auction = a.id")}`,
  ],
  DISTINCT: ["slide", createIstreamQuery("SELECT DISTINCT bidder, channel FROM bids[RANGE 10]")],
  "top-n": ["slide", createIstreamQuery("SELECT bidder, price FROM bids[RANGE 10] ORDER BY price DESC LIMIT 10")],
  percentiles: [
    "slide",
    createIstreamQuery("SELECT channel, PERCENTILE(price, 0.99) FROM bids[RANGE 10] GROUP BY channel"),
  ],
  "STDDEV of a DOUBLE": ["slide", createSlidingQuery("STDDEV(price)"), createPriceShape("DOUBLE")],
  "CORREL of a DOUBLE": ["slide", createSlidingQuery("CORREL(price, auction)"), createPriceShape("DOUBLE")],
  "STDDEV of a constant DOUBLE": [
    "slide",
    createSlidingQuery("STDDEV(price)"),
    { priceType: "DOUBLE", formatLine: (bid) => toJson({ ...bid, price: 20.7 }) },
  ],
  "STDDEV of a DECIMAL": ["slide", createSlidingQuery("STDDEV(price)"), createPriceShape("DECIMAL")],
  "AVG of a DECIMAL": ["slide", createSlidingQuery("AVG(price)"), createPriceShape("DECIMAL")],
  "MEDIAN of a DECIMAL": ["slide", createSlidingQuery("MEDIAN(price)"), createPriceShape("DECIMAL")],
  "DECIMAL arithmetic": [
    "filter",
    createFilterQuery("ROUND(price * 1.08D + 0.3D, 2) > bidder % 7"),
    createPriceShape("DECIMAL"),
  ],
  "DECIMAL division": ["filter", createFilterQuery("price / 3 > 1"), createPriceShape("DECIMAL")],
  "BIGINT arithmetic": ["filter", createFilterQuery("(price * 10000000000000 + bidder) / 7 > 1")],
  "text functions": [
    "filter",
    createFilterQuery("UPPER(TRIM(SUBSTRING(channel, 2)) || REPLACE(channel, 'e', 'x')) LIKE '%E%'"),
  ],
  casts: [
    "filter",
    createFilterQuery("CAST(CAST(price AS DECIMAL(9, 1)) AS VARCHAR) <> '1'"),
    createPriceShape("DOUBLE"),
  ],
  "time functions": ["filter", createFilterQuery("EXTRACT(WEEK FROM DATE_TRUNC('month', ts + INTERVAL 1 DAY)) = 1")],
  "a chain of 20 queries": ["filter", createQueryChain(20)],
  "an async function": ["function", createCallQuery("async.ts")],
};

export async function benchmarkQueries() {
  /** Counts the input rows and the output rows of all queries. */
  const measureRowRate = (cql: string, { priceType = "INT", ...shape }: QueryShape = {}) =>
    BenchmarkServer.use(async (server) => {
      const input = generateQueryInput(cql, shape);
      const { seconds, megabytes } = await server.runWorkload(createBidsWithType("price", priceType) + cql, input);
      const { queries } = (await server.request("GET", "/v1/groups/g")).json as { queries: { lastSeq: number }[] };
      return { rate: queries.reduce((sum, { lastSeq }) => sum + lastSeq, input.tupleCount) / seconds, megabytes };
    });
  const baselines = new Map<string, number>();
  for (const [name, [baselineWorkload, cql, shape]] of selectCases(QUERY_CASES)) {
    const baseline = baselines.get(baselineWorkload) ?? (await measureRowRate(WORKLOADS[baselineWorkload])).rate;
    baselines.set(baselineWorkload, baseline);
    const { rate, megabytes } = await measureRowRate(cql, shape);
    printRatio(`${name} (${baselineWorkload})`, `${formatRate(rate, 1)}, ${megabytes} MB`, baseline / rate, 5);
  }
}

const WINDOW_CASES = {
  "grouped aggregate": "SELECT bidder % 100, SUM(price) FROM bids[ROWS n] GROUP BY bidder % 100",
  MAX: "SELECT MAX(price) FROM bids[ROWS n]",
  "equality join":
    "SELECT a.price FROM bids[ROWS 10] a, bids[ROWS n] b WHERE a.ts = b.ts AND a.auction = b.auction AND a.bidder = b.bidder",
  "top-n": "SELECT price FROM bids[ROWS n] ORDER BY price DESC LIMIT 10",
};

export async function benchmarkWindows() {
  const input = generateQueryInput("");
  for (const [name, select] of selectCases(WINDOW_CASES)) {
    const measureWindow = async (rows: number) =>
      (await runOnNewServer(BIDS + createIstreamQuery(select.replace("ROWS n", `ROWS ${rows}`)), input)).seconds;
    const [smallSeconds, largeSeconds] = [await measureWindow(1000), await measureWindow(100_000)];
    printRatio(
      `${name}, 1,000 to 100,000 rows`,
      formatRate(input.tupleCount, largeSeconds),
      largeSeconds / smallSeconds,
      2,
    );
  }
}

export function benchmarkOutput() {
  return BenchmarkServer.use(async (server) => {
    const { rows } = await server.runWorkload(
      `${BIDS} REGISTER QUERY result SELECT * FROM bids`,
      generateQueryInput("", { bidCount: scaleCount(4e6) }),
    );
    const createPageReader = (accept: string) => () => server.readResults(() => true, { accept });
    const readEventStream = async () => {
      const events = await server.openRequest("GET", "g/queries/result/output?after=0", undefined, {
        accept: "text/event-stream",
      });
      let tail = "";
      for await (const chunk of events) {
        tail = (tail + chunk.subarray(-300)).slice(-300);
        if (tail.includes(`"_seq":${rows},`)) break;
      }
    };
    const baseline = await measureSeconds(createPageReader("application/x-ndjson"));
    printResult("NDJSON", formatRate(rows, baseline));
    for (const [name, read] of selectCases({
      "JSON pages": createPageReader("application/json"),
      CSV: createPageReader("text/csv"),
      events: readEventStream,
    })) {
      const seconds = await measureSeconds(read);
      printRatio(name, formatRate(rows, seconds), seconds / baseline, 2);
    }
  });
}

export async function benchmarkGrowth() {
  const runConcurrently = (count: number, operation: (i: number) => Promise<unknown>) =>
    Promise.all(Array.from({ length: count }, (_, i) => operation(i)));
  const input = generateQueryInput("", { bidCount: scaleCount(5e5) });
  const createFilterQueries = (count: number) =>
    Array.from({ length: count }, (_, i) => `REGISTER QUERY q${i} SELECT price FROM bids WHERE bidder = ${i};`).join(
      "",
    );
  const cases: Record<
    string,
    (server: BenchmarkServer, scaleFactor: number) => Promise<{ seconds: number; megabytes: number }>
  > = {
    tuples: (server, scaleFactor) =>
      server.runWorkload(BIDS + WORKLOADS.slide, generateQueryInput("", { bidCount: scaleCount(1e6) * scaleFactor })),
    keys: (server, scaleFactor) =>
      server.runWorkload(BIDS + WORKLOADS.function, generateQueryInput("", { bidderCount: 1e5 * scaleFactor })),
    queries: (server, scaleFactor) =>
      server.runWorkload(BIDS + WORKLOADS.filter + createFilterQueries(20 * scaleFactor), input),
    async groups(server, scaleFactor) {
      const seconds = await measureSeconds(() =>
        runConcurrently(2 * scaleFactor, (i) => server.runWorkload(BIDS + WORKLOADS.tumble, input, `g${i}`)),
      );
      return { seconds, megabytes: server.getTotalMegabytes() };
    },
    async readers(server, scaleFactor) {
      await server.runWorkload(BIDS + WORKLOADS.function, input);
      return {
        seconds: await measureSeconds(() => runConcurrently(5 * scaleFactor, () => server.readResults(() => true))),
        megabytes: server.getTotalMegabytes(),
      };
    },
  };
  for (const [name, run] of selectCases(cases)) {
    const [baseline, scaled] = [
      await BenchmarkServer.use((server) => run(server, 1)),
      await BenchmarkServer.use((server) => run(server, 10)),
    ];
    const memory = `${Math.round(baseline.megabytes)} to ${Math.round(scaled.megabytes)} MB`;
    printRatio(`10x the ${name}`, memory, scaled.seconds / baseline.seconds, 12);
  }
}

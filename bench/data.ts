// Seeded input for the benchmarks: auction bids, and the same stream in other shapes.
const START_TIME = Date.UTC(2026, 0, 1);
const BIDS_PER_REQUEST = 20_000;
const CHANNELS = ["web", "mobile", "partner", "store"];

export interface Bid {
  ts: number;
  auction: number;
  bidder: number;
  price: number;
  channel: string;
}

export interface BenchmarkInput {
  readonly tupleCount: number;
  readonly byteCount: number;
  readonly requests: { stream: string; body: Buffer }[];
  readonly contentType: string;
  /** The highest timestamp. */
  readonly endTime: number;
}

export interface InputShape {
  bidCount: number;
  bidsPerMs?: number;
  bidderCount?: number;
  /** Adds an auction for every twenty bids. */
  hasAuctions?: boolean;
  /** If set, the bodies are CSV with this header. */
  csvHeader?: string;
  formatLine?: (bid: Bid, randomInt: (n: number) => number) => string;
}

export const BIDS = "REGISTER STREAM bids (ts TIMESTAMP, auction INT, bidder INT, price INT, channel VARCHAR(16));";
export const AUCTIONS = "REGISTER STREAM auctions (ts TIMESTAMP, id INT, seller INT, reserve INT);";

export function generateInput(shape: InputShape): BenchmarkInput {
  const {
    bidCount,
    bidsPerMs = 10,
    bidderCount = 10_000,
    csvHeader,
    formatLine = (bid: Bid) => JSON.stringify(bid),
  } = shape;
  let randomState = 20_270_103;
  const randomInt = (n: number) => {
    randomState = (Math.imul(randomState, 1_103_515_245) + 12_345) >>> 0;
    return Math.floor((randomState / 2 ** 32) * n);
  };
  const requests: BenchmarkInput["requests"] = [];
  const addRequest = (stream: string, lines: string[]) =>
    requests.push({ stream, body: Buffer.from(`${lines.join("\n")}\n`) });
  for (let firstIndex = 0; firstIndex < bidCount; firstIndex += BIDS_PER_REQUEST) {
    const [bids, auctions] = [csvHeader ? [csvHeader] : [], [] as string[]];
    for (let i = firstIndex; i < Math.min(bidCount, firstIndex + BIDS_PER_REQUEST); i++) {
      const [ts, id] = [START_TIME + Math.floor(i / bidsPerMs), Math.floor(i / 20)];
      if (i % 20 === 0) auctions.push(JSON.stringify({ ts, id, seller: randomInt(1000), reserve: randomInt(10_000) }));
      const auction = Math.max(0, id - randomInt(8000));
      bids.push(
        formatLine(
          { ts, auction, bidder: randomInt(bidderCount), price: randomInt(10_000), channel: CHANNELS[randomInt(4)] },
          randomInt,
        ),
      );
    }
    if (shape.hasAuctions) addRequest("auctions", auctions);
    addRequest("bids", bids);
  }
  return {
    tupleCount: bidCount,
    byteCount: requests.reduce((sum, { body }) => sum + body.length, 0),
    requests,
    contentType: csvHeader ? "text/csv" : "application/x-ndjson",
    endTime: START_TIME + Math.ceil(bidCount / bidsPerMs),
  };
}

export const FUNCTIONS = {
  "total.ts": `export default class {
    state = new Map();
    executeStreamFunc([bids]) {
      return bids.map(([, , bidder, price]) => {
        const total = (this.state.get(bidder) ?? 0) + price;
        this.state.set(bidder, total);
        return [bidder, total];
      });
    }
  }`,
  "async.ts": `import Total from "./total";
    export default class extends Total { async executeStreamFunc(inputs) { return super.executeStreamFunc(inputs); } }`,
};

export const createCallQuery = (file: string) =>
  `REGISTER FUNCTION bench.f RETURNS (bidder INT, total BIGINT) FROM '${file}'; REGISTER QUERY result $*bench.f(bids);`;

export const WORKLOADS = {
  filter: "REGISTER QUERY result SELECT auction, bidder, price FROM bids WHERE price >= 9000;",
  function: createCallQuery("total.ts"),
  tumble: `REGISTER QUERY result RSTREAM (SELECT bidder, COUNT(*), SUM(price), MAX(price)
    FROM bids[RANGE 10 SLIDE 10] GROUP BY bidder);`,
  slide: `REGISTER QUERY recent SELECT bidder, COUNT(*) AS n, MAX(price) AS top FROM bids[RANGE 10] GROUP BY bidder;
    REGISTER QUERY result ISTREAM (SELECT b.bidder, r.n, r.top FROM bids[NOW] b, recent r WHERE b.bidder = r.bidder);`,
  join: `${AUCTIONS} REGISTER QUERY result ISTREAM (SELECT b.auction, b.bidder, b.price, a.seller
    FROM bids[NOW] b, auctions[RANGE 10] a WHERE b.auction = a.id AND b.price >= a.reserve);`,
};

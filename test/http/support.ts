import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished } from "vitest";
import { TestServer } from "../support/server.ts";

export const CQL = `REGISTER STREAM s (ts TIMESTAMP, v INT);
  REGISTER QUERY q SELECT v FROM s;
  REGISTER QUERY latest SELECT v FROM s [ROWS 2];`;

export const TUPLES_PATH = "/v1/groups/g/streams/s/tuples";
export const OUTPUT_PATH = "/v1/groups/g/queries/q/output";

export async function startWithGroup(properties = {}, cql = CQL) {
  const server = await new TestServer().start(properties);
  return { server, group: await server.register("g", cql) };
}

/** Opens a TCP connection, for requests that fetch cannot send. */
export async function connectRawClient(server: TestServer) {
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1");
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  let received = "";
  socket.setEncoding("utf8").on("data", (text) => {
    received += text;
  });
  const closed = new Promise((resolve) => socket.on("error", () => {}).on("close", resolve));
  return {
    socket,
    closed,
    /** Resolves once `data` has been passed to the kernel. */
    write: (data: string | Buffer) =>
      new Promise<void>((resolve, reject) => socket.write(data, (error) => (error ? reject(error) : resolve()))),
    expectResponse: (pattern: RegExp) => expect.poll(() => received).toMatch(pattern),
  };
}

export function formatRequestHead(requestLine: string, headers: Record<string, unknown> = {}) {
  const lines = Object.entries({ host: "localhost", ...headers }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `${requestLine} HTTP/1.1\r\n${lines.join("")}\r\n`;
}

export async function openEventStream(server: TestServer, path = OUTPUT_PATH, headers = {}) {
  const reply = await fetch(server.url + path, { headers: { accept: "text/event-stream", ...headers } });
  const reader = (reply.body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  const chunks = [""];
  return {
    reply,
    cancel: () => reader.cancel(),
    /** Reads until the event `id` or the end of the stream, and returns the IDs of all events received so far. */
    async readIdsUntil(id?: number) {
      for (let isReceived = false; !isReceived;) {
        const { value, done } = await reader.read();
        if (done) break;
        isReceived = new RegExp(`^id: ?${id}\n`, "m").test(chunks.at(-1) + value);
        chunks.push(value);
      }
      return [...chunks.join("").matchAll(/^id: ?(\d+)$/gm)].map(([, seq]) => Number(seq));
    },
  };
}

import { expect, test } from "vitest";
import { runShell } from "../cli/support.ts";
import { getStoreProperties, retryUntilResponse, startBrokers } from "../cluster/support.ts";
import { createCallCql, createFunctionSource } from "../support/functions.ts";
import { createTuples, expectReply, TestServer } from "../support/server.ts";

test("replays only the new output of a function query that returns, and keeps its state across a rename", async () => {
  const server = await new TestServer().start({ "engine.checkpointInterval": "1h" });
  server.writeFile("functions/f.ts", createFunctionSource("return [[v * ++this.state.n]];", "state = { n: 0 };"));
  const cql = createCallCql("f", { tail: "REGISTER QUERY total ISTREAM (SELECT SUM(q.n) FROM q[UNBOUNDED]);" });
  const group = await server.register("g", cql);
  await group.send("s", createTuples([1, 100]), "?flush");
  await server.register("g", cql.slice(0, cql.indexOf("REGISTER QUERY")), "?replace=true");
  await server.register("g", cql, "?replace=true");
  await group.send("s", createTuples([2, 1]), "?flush");
  await server.restart();
  await group.send("s", createTuples([3, 1]), "?flush");

  const reply = expectReply(await group.request("PUT", "?replace=true", cql.replaceAll(/\bq\b/g, "calls")), 200);
  expect(reply).toMatchObject({ reset: [], removed: [], renamed: [{ from: "q", to: "calls" }] });
  await group.send("s", createTuples([4, 1]), "?flush");
  expect((await group.readTable("calls")).map(([, n]) => n)).toEqual([100, 1, 2, 3]);
  expect((await group.readTable("total")).map(([, sum]) => sum)).toEqual([100, 1, 3, 6]);
});

test.each(["LMDB", "JetStream"])(
  "serves retained logs after a restart on %s, until they are deleted",
  async (store) => {
    const server = await new TestServer().start(store === "LMDB" ? {} : getStoreProperties(await startBrokers(1)));
    await retryUntilResponse(() => server.request("GET", "/v1/groups"));
    const group = await server.register("g", "REGISTER STREAM s (v INT); REGISTER QUERY q SELECT v FROM s;");
    await group.send("s", [[1], ["invalid"]], "?flush&invalid=aside");
    const paths = ["/queries/q/output", "/streams/s/set-aside"];
    for (const path of paths) expectReply(await group.request("DELETE", path), 409, "OUTPUT_IN_USE");
    server.writeFile("g.cql", "REGISTER STREAM other (v INT);");
    expect((await runShell(server, "ogawa register g.cql --replace")).stdout).toMatch(/were removed.*: q\./);
    await server.restart("SIGTERM");
    expect((await retryUntilResponse(() => group.request("GET"))).json.retained).toEqual([
      { name: "s", kind: "stream", lastSeq: 1 },
      { name: "q", kind: "query", lastSeq: 1 },
    ]);
    expect(JSON.parse((await runShell(server, "ogawa tail g q --no-follow")).stdout)).toMatchObject({ _seq: 1, v: 1 });
    for (const path of paths) {
      expect(expectReply(await group.request("GET", path), 200).rows).toHaveLength(1);
      expectReply(await group.request("DELETE", path), 204);
      for (const method of ["GET", "DELETE"]) expectReply(await group.request(method, path), 404, "NOT_FOUND");
    }
  },
);

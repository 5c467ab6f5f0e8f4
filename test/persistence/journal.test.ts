import { expect, test, vi } from "vitest";
import { RecordBatch } from "../../src/columnar/record-batch.ts";
import { GroupCommitter } from "../../src/persistence/group-committer.ts";
import { Journal } from "../../src/persistence/journal.ts";
import { createTemporaryGroupStore } from "../support/group-store.ts";

async function openJournal() {
  const store = await createTemporaryGroupStore();
  const committer = new GroupCommitter(store, () => {});
  const journal = new Journal(committer);
  const appendTuple = (byteCount: number, stream = "s") => {
    const batch = new RecordBatch([{ name: "text", type: { name: "VARCHAR" }, nullable: false }]);
    batch.appendRow(0, ["x".repeat(byteCount)]);
    const input = { stream, batch, isSingleInstant: false };
    return committer.commit((transaction) => journal.append(transaction, input));
  };
  return { store, journal, appendTuple };
}

test("merges consecutive small batches of one stream that share a write", async () => {
  const { journal, appendTuple } = await openJournal();
  await Promise.all(["s", "s", "r", "s"].map((stream) => appendTuple(1, stream)));
  expect(journal.head).toBe(3);
  await appendTuple(1, "s");
  expect(journal.head).toBe(4);
});

test("emits entriesSealed and serves the entries while their write is in progress", async () => {
  const { store, journal, appendTuple } = await openJournal();
  const sync = Promise.withResolvers<void>();
  vi.spyOn(store, "write").mockReturnValue(sync.promise);
  const durable = appendTuple(1);
  expect(journal.sealedHead).toBe(0);
  await new Promise<void>((resolve) => journal.once("entriesSealed", resolve));
  expect(await journal.readEntries(0)).toHaveLength(1);
  sync.resolve();
  await durable;
});

test("only the entries before a dispatch request are urgent, and only after they are sealed", async () => {
  const { journal, appendTuple } = await openJournal();
  const durable = appendTuple(1);
  journal.requestImmediateDispatch();
  expect(journal.hasUrgentEntries(0)).toBe(false);
  await durable;
  expect(journal.hasUrgentEntries(0)).toBe(true);
  expect(await journal.readEntries(0)).toHaveLength(1);
  await appendTuple(1);
  expect(journal.hasUrgentEntries(1)).toBe(false);
});

test.each([20_000, 400_000, 1_000_000, 1_500_000])(
  "entries of %i bytes are batched, but become urgent before they leave the cache",
  async (byteCount) => {
    const { store, journal, appendTuple } = await openJournal();
    const read = vi.spyOn(store, "read");
    while (!journal.hasUrgentEntries(0)) await appendTuple(byteCount);
    expect(journal.head).toBeGreaterThan(1);
    expect(await journal.readEntries(0)).toHaveLength(journal.head);
    expect(read).not.toHaveBeenCalled();
  },
);

test("a backlog is urgent until its last entry is read", async () => {
  const { journal, appendTuple } = await openJournal();
  for (let i = 0; i < 10; i++) await appendTuple(2 ** 21);
  for (let position = 0; position < journal.head; position += (await journal.readEntries(position)).length) {
    expect(journal.hasUrgentEntries(position)).toBe(true);
  }
  expect(journal.hasUrgentEntries(journal.head)).toBe(false);
});

import { expect, test, vi } from "vitest";
import { OgawaError } from "../../src/common/errors.ts";
import { KEYS } from "../../src/persistence/codecs/keys.ts";
import { GroupCommitter } from "../../src/persistence/group-committer.ts";
import { OutputLog } from "../../src/persistence/output-log.ts";
import { createTemporaryGroupStore } from "../support/group-store.ts";

async function createLog() {
  const store = await createTemporaryGroupStore();
  const committer = new GroupCommitter(store, () => {});
  return { store, committer, log: new OutputLog(committer, 1) };
}

test("a retention check reads the store only when more rows expire", async () => {
  const { store, committer, log } = await createLog();
  await committer.commit((transaction) => {
    for (let i = 0; i < 500; i++) log.append(transaction, 2, new Uint8Array(10));
  });
  const applyRetention = async (maxBytes: number) => {
    await log.expire({ outputRetention: Infinity, outputRetentionSize: maxBytes }, Date.now(), Infinity);
    await committer.waitUntilDurable();
  };

  await applyRetention(5000);
  const read = vi.spyOn(store, "read");
  await applyRetention(5000);
  expect(read).not.toHaveBeenCalled();
  await applyRetention(1005);
  await expect(log.readPage(0, 1)).rejects.toMatchObject({ details: { oldest: 800 } });
  expect(await log.readRecords(0, Infinity)).toHaveLength(101);
});

test("rows become readable only when they are durable", async () => {
  const { committer, log } = await createLog();
  const durable = committer.commit((transaction) => log.append(transaction, 2, new Uint8Array(10)));
  expect([log.head, log.lastSeq]).toEqual([2, 0]);
  await durable;
  expect(log.lastSeq).toBe(2);
});

test("dropping a log deletes its metadata and its rows, including those of the same write", async () => {
  const { committer, log } = await createLog();
  await committer.commit((transaction) => log.append(transaction, 2, new Uint8Array(10)));
  await committer.commit((transaction) => {
    log.append(transaction, 2, new Uint8Array(10));
    log.drop(transaction, new OgawaError("NOT_FOUND", "Dropped"));
  });
  expect(await committer.get(KEYS.outputMetadata(1))).toBeUndefined();
  expect(await log.readRecords(0, Infinity)).toEqual([]);
});

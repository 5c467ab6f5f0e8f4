// Writes the tuples that are not evaluated to their stream's set-aside log.
import { RecordBatch } from "../../columnar/record-batch.ts";
import { getServerTimeMs } from "../../common/clock.ts";
import { encodeOutputRecords } from "../../engine/scheduler/output-collector.ts";
import type { DecodeResult } from "../../formats/decoder.ts";
import { REASON_FIELD } from "../../persistence/output-catalog.ts";
import type { OutputLog } from "../../persistence/output-log.ts";
import type { Transaction } from "../../persistence/transaction.ts";

const INVALID_TUPLE_FIELDS = [REASON_FIELD, { ...REASON_FIELD, name: "_raw" }, { ...REASON_FIELD, name: "_error" }];

type Reason = "late" | "skipped";

export function setAsideTuples(transaction: Transaction, log: OutputLog, tuples: RecordBatch, reason: Reason): void {
  const { fields, rowCount } = tuples;
  const batch = new RecordBatch([...fields, REASON_FIELD], rowCount);
  for (const [i, column] of tuples.columns.entries()) batch.columns[i].copyRange(0, column, 0, rowCount);
  for (let row = 0; row < rowCount; row++) batch.columns[fields.length].set(row, reason);
  batch.times.set(tuples.times.subarray(0, rowCount));
  batch.rowCount = rowCount;
  for (const { count, bytes } of encodeOutputRecords(batch)) log.append(transaction, count, bytes);
}

/** Invalid tuples have no column values, so their raw text is stored, with the arrival time as the timestamp. */
export function setAsideInvalidTuples(transaction: Transaction, log: OutputLog, { invalidTuples }: DecodeResult): void {
  const arrivalTime = getServerTimeMs() * 1000;
  const batch = new RecordBatch(INVALID_TUPLE_FIELDS, invalidTuples.length);
  for (const { raw, message } of invalidTuples) batch.appendRow(arrivalTime, ["invalid", raw, message]);
  for (const { count, bytes } of encodeOutputRecords(batch)) log.append(transaction, count, bytes);
}

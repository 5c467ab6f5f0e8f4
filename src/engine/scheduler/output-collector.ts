import { type BatchRange, RecordBatch } from "../../columnar/record-batch.ts";
import { RowBuffer } from "../../columnar/row-buffer.ts";
import { serializeBatch } from "../../columnar/serialization.ts";
import type { RetypedCell } from "../../functions/runtime/result-verifier.ts";
import { encodeRecord } from "../../persistence/codecs/codec.ts";
import { outputRecordCodec } from "../../persistence/codecs/output-log.ts";
import type { Field, Micros } from "../../types/value.ts";

/** Records are kept small, because a reader decodes an entire record even for a few of its rows. */
const CELLS_PER_RECORD = 2 ** 16;

/** An `OutputRecord` of `count` rows. */
export interface EncodedOutputRecord {
  readonly count: number;
  readonly bytes: Uint8Array;
}

/** Accumulates a query's output of many instants into records for its output log. */
export class OutputCollector {
  readonly #records: EncodedOutputRecord[] = [];
  #batch: RecordBatch;
  #callNumbers: number[] = [];

  constructor(private readonly fields: readonly Field[]) {
    this.#batch = new RecordBatch(fields);
  }

  addRows(time: Micros, rows: RowBuffer, callNumber?: number, retypedCells?: readonly RetypedCell[]): void {
    if (retypedCells === undefined || retypedCells.length === 0) {
      this.#appendRows(this.fields, time, rows, callNumber);
      return;
    }
    // Each record declares its own column types, so a retyped value can be stored without conversion.
    let cellIndex = 0;
    for (let row = 0; row < rows.rowCount; row++) {
      const fields = [...this.fields];
      while (retypedCells[cellIndex]?.row === row) {
        const { column, type } = retypedCells[cellIndex++];
        fields[column] = { ...fields[column], type };
      }
      const singleRow = new RowBuffer(rows.width);
      singleRow.copyRow(rows.cells, row * rows.width, 1);
      this.#appendRows(fields, time, singleRow, callNumber);
    }
  }

  addRange({ batch, startRow, endRow }: BatchRange): void {
    this.#batch.appendRange(batch, startRow, endRow);
    this.#sealBatchIfFull(this.fields);
  }

  #appendRows(fields: readonly Field[], time: Micros, rows: RowBuffer, callNumber: number | undefined): void {
    const current = this.#batch.fields;
    if (fields !== current && fields.some(({ type }, i) => type.name !== current[i].type.name)) this.#sealBatch(fields);
    this.#batch.appendRows(time, rows);
    if (callNumber !== undefined) for (let row = 0; row < rows.rowCount; row++) this.#callNumbers.push(callNumber);
    this.#sealBatchIfFull(fields);
  }

  #sealBatchIfFull(fields: readonly Field[]): void {
    if (this.#batch.rowCount * fields.length >= CELLS_PER_RECORD) this.#sealBatch(fields);
  }

  #sealBatch(nextFields: readonly Field[]): void {
    for (const record of encodeOutputRecords(this.#batch, this.#callNumbers)) this.#records.push(record);
    this.#batch = new RecordBatch(nextFields, Math.min(this.#batch.rowCount, CELLS_PER_RECORD) + 8);
    this.#callNumbers = [];
  }

  /** The number of values that `drainRecords` would return. */
  get cellCount(): number {
    return this.#records.reduce((sum, { count }) => sum + count, this.#batch.rowCount) * this.fields.length;
  }

  drainRecords(): EncodedOutputRecord[] {
    if (this.#batch.rowCount > 0) this.#sealBatch(this.fields);
    return this.#records.splice(0);
  }
}

export function* encodeOutputRecords(batch: RecordBatch, callNumbers: number[] = []): Iterable<EncodedOutputRecord> {
  const maxRows = Math.ceil((2 * CELLS_PER_RECORD) / batch.fields.length);
  for (let startRow = 0; startRow < batch.rowCount; startRow += maxRows) {
    const slice = batch.slice(startRow, Math.min(startRow + maxRows, batch.rowCount));
    const record = { batch: serializeBatch(slice), callNumbers: callNumbers.slice(startRow, startRow + maxRows) };
    yield { count: slice.rowCount, bytes: encodeRecord(outputRecordCodec, record) };
  }
}

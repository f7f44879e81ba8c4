// Decodes the records of an Avro file to the values that the JSON reader works on. avsc's decoder does not bound a
// corrupt item count by the block's size, so one damaged byte could exhaust the memory of the whole run.

import { isUtf8 } from "node:buffer";
import { encodeJsonNumber, type JsonRecord, toRecord } from "../json/json-values.ts";
import { MAX_DEPTH, MAX_RECORD_SIZE, rejectFile, rejectLongRecord, TOO_DEEP_MESSAGE } from "../limits.ts";
import { readAvroBlocks, readAvroHeader } from "./container.ts";
import { Cursor, rejectCorruptAvro } from "./cursor.ts";
import { convertBytes, convertInteger } from "./logical-types.ts";
import { type AvroType, listRecordFields, parseAvroSchema } from "./schema.ts";

/** A null takes no bytes, so the size of a record does not bound the number of its values. */
const MAX_VALUE_COUNT = MAX_RECORD_SIZE / 4;

/** Returns the fewest digits that identify a 32-bit float, so that 0.1 does not become 0.10000000149011612. */
function formatFloat(value: number): string {
  const candidates = [6, 7, 8].map((precision) => Number(value.toPrecision(precision)));
  return String(candidates.find((candidate) => Math.fround(candidate) === value) ?? Number(value.toPrecision(9)));
}

function decodeRecord(cursor: Cursor, schema: AvroType, recordNumber: number): unknown {
  let valueCount = 0;
  const readString = (): string => {
    const bytes = cursor.readBytes();
    return isUtf8(bytes) ? bytes.toString() : rejectCorruptAvro(`record ${recordNumber} has text that is not UTF-8`);
  };
  const readChoice = <T>(choices: readonly T[]): T =>
    choices[cursor.readNumber()] ?? rejectCorruptAvro(`record ${recordNumber} has an unknown union branch or symbol`);
  const readCollection = <T>(readItem: () => T): T[] => {
    const items: T[] = [];
    cursor.readItems(() => items.push(readItem()));
    return items;
  };
  const readValue = (type: AvroType, depth: number): unknown => {
    if (depth > MAX_DEPTH) rejectFile(`record ${recordNumber}: ${TOO_DEEP_MESSAGE}`);
    if (++valueCount > MAX_VALUE_COUNT) rejectLongRecord(`record ${recordNumber}`);
    switch (type.type) {
      case "null":
        return null;
      case "boolean":
        return cursor.readByte() !== 0;
      case "int":
      case "long":
        return convertInteger(cursor.readLong(), type);
      case "float":
        return encodeJsonNumber(formatFloat(cursor.readFixed(4).readFloatLE()));
      case "double":
        return encodeJsonNumber(String(cursor.readFixed(8).readDoubleLE()));
      case "string":
        return readString();
      case "bytes":
        return convertBytes(cursor.readBytes(), type);
      case "fixed":
        return convertBytes(cursor.readFixed(type.size), type);
      case "enum":
        return readChoice(type.symbols);
      case "union":
        return readValue(readChoice(type.branches), depth);
      case "array":
        return readCollection(() => readValue(type.items, depth + 1));
      case "map":
        return Object.fromEntries(readCollection(() => [readString(), readValue(type.items, depth + 1)]));
      case "record":
        return Object.fromEntries(type.fields.map((field) => [field.name, readValue(field.type, depth + 1)]));
    }
  };
  return readValue(schema, 0);
}

/** Yields each record, with its encoded `bytes`. */
export async function* readAvroValues(path: string): AsyncGenerator<JsonRecord & { readonly bytes: Buffer }> {
  const header = readAvroHeader(path);
  const schema = parseAvroSchema(header);
  let recordNumber = 0;
  for await (const { recordCount, data } of readAvroBlocks(path, header)) {
    const cursor = new Cursor(data);
    for (let index = 0; index < recordCount; index++) {
      const start = cursor.offset;
      const value = decodeRecord(cursor, schema, ++recordNumber);
      if (cursor.offset - start > MAX_RECORD_SIZE) rejectLongRecord(`record ${recordNumber}`);
      yield { ...toRecord(recordNumber, value, value), bytes: data.subarray(start, cursor.offset) };
    }
    if (cursor.offset < data.length) rejectCorruptAvro("a block is longer than its records");
  }
}

/** Lists the paths of the schema's fields, and of the fields nested in those for which `hasNestedField` is true. */
export function listAvroPaths(path: string, hasNestedField: (name: string) => boolean): string[][] {
  const listPaths = (type: AvroType, parentPath: readonly string[]): string[][] =>
    listRecordFields(type).flatMap((field) => {
      const keys = [...parentPath, field.name];
      return [keys, ...(hasNestedField(keys.join(".")) ? listPaths(field.type, keys) : [])];
    });
  return listPaths(parseAvroSchema(readAvroHeader(path)), []);
}

// Lists the fields of an Avro file, with the types that its schema declares.

import { readAvroHeader } from "../readers/avro/container.ts";
import { type AvroType, listBranches, parseAvroSchema } from "../readers/avro/schema.ts";

/** A record that is nested deeper is one JSON column, since a schema may be recursive. */
const MAX_FLATTENED_DEPTH = 3;
const MAX_DECIMAL_PRECISION = 38;

const LOGICAL_TYPES: readonly (readonly [pattern: RegExp, type: string])[] = [
  [/^date$/, "DATE"],
  [/^time-(millis|micros)$/, "TIME"],
  [/^(local-)?timestamp-(millis|micros)$/, "TIMESTAMP"],
  [/^(local-)?timestamp-nanos$/, "TIMESTAMP_NS"],
  [/^(uuid|duration)$/, "VARCHAR"],
];

/** A string has no entry: its type is inferred from its values, since it often holds a time. */
const BASE_TYPES: Partial<Record<AvroType["type"], string>> = {
  boolean: "BOOLEAN",
  int: "INTEGER",
  long: "BIGINT",
  float: "FLOAT",
  double: "DOUBLE",
  bytes: "BLOB",
  fixed: "BLOB",
  enum: "VARCHAR",
  array: "JSON",
  map: "JSON",
  record: "JSON",
};

function getColumnType({ type, logicalType = "", precision = Infinity, scale = 0 }: AvroType): string | undefined {
  if (logicalType === "decimal")
    return precision <= MAX_DECIMAL_PRECISION ? `DECIMAL(${precision},${scale})` : "VARCHAR";
  return LOGICAL_TYPES.find(([pattern]) => pattern.test(logicalType))?.[1] ?? BASE_TYPES[type];
}

function listFields(type: AvroType, path: readonly string[]): { field: string; type: string | undefined }[] {
  const [branch, ...otherBranches] = listBranches(type);
  if (branch?.type === "record" && otherBranches.length === 0 && path.length < MAX_FLATTENED_DEPTH)
    return branch.fields.flatMap((field) => listFields(field.type, [...path, field.name]));
  if (path.length === 0) return [];
  return [{ field: path.join("."), type: otherBranches.length > 0 ? "JSON" : branch && getColumnType(branch) }];
}

export const inferAvroFields = (path: string) => listFields(parseAvroSchema(readAvroHeader(path)), []);

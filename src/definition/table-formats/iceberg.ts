import type { TableFormatCapabilities } from "./capabilities.ts";

const TYPE_NAMES: Readonly<Record<string, string>> = {
  BOOLEAN: "boolean",
  TINYINT: "int",
  SMALLINT: "int",
  INTEGER: "int",
  BIGINT: "long",
  FLOAT: "float",
  DOUBLE: "double",
  VARCHAR: "string",
  JSON: "string",
  BLOB: "binary",
  UUID: "uuid",
  DATE: "date",
  TIME: "time",
  TIMESTAMP: "timestamp",
  "TIMESTAMP WITH TIME ZONE": "timestamptz",
};

export const icebergCapabilities: TableFormatCapabilities = {
  displayName: "Iceberg",
  // Without them, PyIceberg finds no rows for a filter on `ds` unless `ds` is also selected.
  requiresPartitionColumns: true,
  requiresFilesUnderTableRoot: false,
  matchesColumnsById: true,
  mapType: (duckdbType) => (duckdbType.startsWith("DECIMAL") ? duckdbType.toLowerCase() : TYPE_NAMES[duckdbType]),
};

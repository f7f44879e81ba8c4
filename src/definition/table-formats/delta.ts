import type { TableFormatCapabilities } from "./capabilities.ts";

const TYPE_NAMES: Readonly<Record<string, string>> = {
  BOOLEAN: "boolean",
  TINYINT: "byte",
  SMALLINT: "short",
  INTEGER: "integer",
  BIGINT: "long",
  FLOAT: "float",
  DOUBLE: "double",
  VARCHAR: "string",
  JSON: "string",
  BLOB: "binary",
  DATE: "date",
  TIMESTAMP: "timestamp_ntz",
  "TIMESTAMP WITH TIME ZONE": "timestamp",
};

export const deltaCapabilities: TableFormatCapabilities = {
  displayName: "Delta",
  requiresPartitionColumns: false,
  // Polars, Trino and most of delta-rs resolve every path against the table's directory, even an absolute URI.
  requiresFilesUnderTableRoot: true,
  matchesColumnsById: false,
  mapType: (duckdbType) => (duckdbType.startsWith("DECIMAL") ? duckdbType.toLowerCase() : TYPE_NAMES[duckdbType]),
};

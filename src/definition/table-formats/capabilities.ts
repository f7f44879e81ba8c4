/** The properties of a table format that the compiler, the Parquet writer and the publisher depend on. */
export interface TableFormatCapabilities {
  /** The format's name in messages. */
  readonly displayName: string;
  /** Whether data files must contain the `ds` and `hour` columns. */
  readonly requiresPartitionColumns: boolean;
  /** Whether some readers find only the data files under the table's directory. */
  readonly requiresFilesUnderTableRoot: boolean;
  /** Whether readers match columns by Parquet field id, which ignores case, instead of by name. */
  readonly matchesColumnsById: boolean;
  /** Returns the format's name for a primitive DuckDB type, or undefined if the format has no such type. */
  readonly mapType: (duckdbType: string) => string | undefined;
}

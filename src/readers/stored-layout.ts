// A file's layout as it is stored in a cached profile.
// The keys are frozen: cached profiles are reused until `READER_VERSION` is raised. Never rename one.

export interface StoredLocaleFormat {
  readonly mark: "." | "," | "likely" | "unknown";
  readonly orders: readonly (readonly ("dmy" | "mdy" | "ymd")[] | null)[];
  readonly nulls?: readonly string[] | undefined;
}

export interface StoredEmptyLayout {
  readonly format: "empty";
  readonly otherTables?: readonly string[] | undefined;
}

interface StoredTabularLayout {
  readonly header: number;
  readonly width: number;
  readonly named: number;
  readonly fields: readonly (number | null)[];
  readonly spelling: StoredLocaleFormat;
  readonly footer?: true | undefined;
}

export interface StoredCsvLayout extends StoredTabularLayout {
  readonly format: "csv";
  readonly compression: "none" | "gzip" | "zstd";
  readonly delimiter: string;
  readonly padded: boolean;
  readonly direct?: true | undefined;
  readonly revised?: true | undefined;
}

export interface StoredXlsxLayout extends StoredTabularLayout {
  readonly format: "xlsx";
  readonly sheet: string;
  readonly revised?: true | undefined;
}

export interface StoredJsonLayout {
  readonly format: "json";
  readonly compression: "none" | "gzip" | "zstd";
  readonly framing: "lines" | "concatenated" | "array" | "documents" | "avro";
  readonly fields: readonly (readonly (readonly (string | number)[])[])[];
  readonly direct?: { readonly numeric: readonly boolean[] } | undefined;
  readonly revised?: true | undefined;
  readonly spelling: StoredLocaleFormat;
}

export interface StoredParquetField {
  readonly name: string;
  readonly type: string;
  readonly at: number;
  readonly path: readonly string[];
}

export interface StoredParquetLayout {
  readonly format: "parquet";
  readonly schema: string;
  readonly width: number;
  readonly fields: readonly (StoredParquetField | null)[];
  readonly revised?: true | undefined;
}

export interface StoredZipLayout {
  readonly format: "zip";
  readonly members: readonly StoredFileLayout[];
}

export type StoredLayout = StoredFileLayout | StoredZipLayout;

export type StoredFileLayout =
  StoredEmptyLayout | StoredCsvLayout | StoredXlsxLayout | StoredJsonLayout | StoredParquetLayout;

// A layout describes how one file is read. It is small, plain JSON, determined by the file's bytes and the spec alone.
import type { SourceColumn } from "../graph/types.ts";
import type { FileSpec, LocalFile } from "./file-spec.ts";

export type Layout = FileLayout | ZipLayout;
/** The layout of a file that is not an archive. */
export type FileLayout = EmptyLayout | ParquetLayout | TextLayout;
export type TextLayout = (CsvStructure | XlsxStructure | JsonStructure) & {
  readonly localeFormat: LocaleFormat;
  /** Set if release 0.1.0 read other rows from the file, so that the partitions which it built are outdated. */
  readonly isRevised?: true | undefined;
};

export interface EmptyLayout {
  readonly format: "empty";
  /** For a CDC file with no change to `changes.table`: the tables that it does change. */
  readonly otherTables?: readonly string[] | undefined;
}

export interface ZipLayout {
  readonly format: "zip";
  /** The layout of each data file, in order of name. */
  readonly members: readonly FileLayout[];
}

export type InspectedFile<L extends Layout = Layout> = LocalFile & { readonly layout: L };

export type Inspection<L extends Layout = Layout> = { layout: L; undeclared: string[] } | { problem: string };

export type Compression = "none" | "gzip" | "zstd";

/** `likely` is an unconfirmed point, so 1,234 is ambiguous; under `unknown`, 1.234 is too. */
export type DecimalMark = "." | "," | "likely" | "unknown";
export type DateOrder = "dmy" | "mdy" | "ymd";

export interface LocaleFormat {
  readonly mark: DecimalMark;
  /** For each field, the orders in which all its dates are valid. */
  readonly orders: readonly (readonly DateOrder[] | null)[];
  /** The null markers of the file's writer, unless the `nulls` option overrides them. */
  readonly nulls?: readonly string[] | undefined;
}

export interface TabularLayout {
  /** The line number of the header, or 0. */
  readonly header: number;
  readonly width: number;
  /** The width without trailing unnamed columns, which a row may omit. */
  readonly named: number;
  /** The column index of each field. */
  readonly fields: readonly (number | null)[];
  /** Set if notes below the last record are skipped. */
  readonly hasFooter?: true | undefined;
}

export interface CsvStructure extends TabularLayout {
  readonly format: "csv";
  readonly compression: Compression;
  readonly delimiter: string;
  /** Whether spaces around values are padding. */
  readonly padded: boolean;
  /** Set if DuckDB can scan the file directly. Any other file is read through a normalized copy. */
  readonly direct?: true | undefined;
}

export interface XlsxStructure extends TabularLayout {
  readonly format: "xlsx";
  readonly sheet: string;
  readonly direct?: undefined;
}

export type JsonPath = readonly (string | number)[];

export interface JsonStructure {
  readonly format: "json";
  readonly compression: Compression;
  /**
   * `concatenated` is like `lines`, with several objects on a line. With `avro`, the file is an Avro container, whose
   * records are decoded to JSON values.
   */
  readonly framing: "lines" | "concatenated" | "array" | "documents" | "avro";
  /** The candidate paths of each field, in order of preference. */
  readonly fields: readonly (readonly JsonPath[])[];
  /** As for CSV. `numeric` marks the fields that are read as DOUBLEs. */
  readonly direct?: { readonly numeric: readonly boolean[] } | undefined;
}

export interface ParquetLayout {
  readonly format: "parquet";
  /** A hash of the schema: DuckDB casts the files of one call to the types of the first. */
  readonly schema: string;
  readonly width: number;
  readonly fields: readonly (ParquetField | null)[];
  /** As for a text layout. */
  readonly isRevised?: true | undefined;
}

export interface ParquetField {
  readonly name: string;
  readonly type: string;
  /** The index of its top-level column. */
  readonly columnIndex: number;
  /** The struct members that lead to it from that column. */
  readonly path: readonly string[];
}

/** A value that the file format types as a number, so its decimal mark is unambiguous. */
export interface NumericCell {
  readonly digits: string;
}

export type Cell = string | NumericCell | null;

export interface Row {
  /** The number of its line, row or record. */
  readonly lineNumber: number;
  readonly cells: readonly Cell[];
  /** An error in the row as a whole, rather than in one cell. */
  readonly errorMessage?: string | undefined;
  /** Its text, or else all its values. */
  readonly raw?: unknown;
  /** Set on a header that comes from a `#Fields:` comment. */
  readonly isDirective?: true;
}

export const getCellText = (cell: Cell | undefined): string => (typeof cell === "string" ? cell : (cell?.digits ?? ""));

/** Lists the columns that are read from the file. Every list of fields has the same order. */
export const listFileColumns = (spec: FileSpec): SourceColumn[] =>
  spec.columns.filter((column) => column.sql === undefined);

export interface SqlValue {
  readonly sql: string;
  readonly type: string;
}

/** A call of one of DuckDB's readers. */
export interface Scan {
  readonly from: string;
  readonly fields: readonly (SqlValue | null)[];
  /** A SQL condition that is false for a blank row. */
  readonly filterSql?: string;
  /** SQL for the row's error message, if the reader has one. */
  readonly errorSql?: string;
  /** The record's ordinal in its file, where the reader knows it. */
  readonly ordinal?: string;
}

/** Names a reader's columns by position, so that none can shadow `file_index`. */
export const listPositionalNames = (width: number): string[] =>
  Array.from({ length: width }, (_, index) => `c${index}`);

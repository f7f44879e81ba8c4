// The objects that are serialized into definition hashes.
// The keys are frozen: a change to a key, its position or a literal value outdates built partitions. Never rename one.

/** `keep` is absent: it changes where a file's bytes are, and not its rows. */
export interface HashedFileOptions {
  readonly format: "csv" | "json" | "jsonl" | "parquet" | "xlsx" | "avro" | undefined;
  readonly delimiter: string | undefined;
  readonly quote: string | false | undefined;
  readonly escape: string | undefined;
  readonly header: boolean | undefined;
  readonly nulls: readonly string[] | undefined;
  readonly encoding: string | undefined;
  readonly decimal: "." | "," | undefined;
  readonly records: string | undefined;
  readonly sheet: string | number | undefined;
  readonly onBadRow: "fail" | "quarantine" | undefined;
  readonly onChange: "replace" | "append" | undefined;
  readonly comment: string | undefined;
  readonly members: string | undefined;
}

export interface HashedCdcFormat {
  readonly format: "debezium" | "maxwell" | "dms";
  readonly table: readonly string[] | undefined;
  readonly key: readonly string[];
}

export interface HashedSource {
  readonly grain: "hour" | "day" | "month" | "all";
  readonly combine: "events" | "latest" | "dump" | "changes";
  readonly dating: { readonly by: "column" | "path" | "nothing"; readonly column: string | undefined };
  readonly feeds: readonly { readonly glob: string; readonly options: HashedFileOptions }[];
  readonly key: readonly string[];
  readonly keyScope: "period" | "table" | undefined;
  readonly required: readonly string[];
  readonly order: readonly string[];
  readonly minRows: number;
  readonly stream: HashedCdcFormat | undefined;
}

export interface HashedSourceColumn {
  readonly name: string;
  readonly type: string;
  readonly fields: readonly string[];
  readonly optional: boolean;
  readonly formats: readonly string[];
  readonly zone: string | undefined;
  /** Canonical tokens. */
  readonly sql: readonly string[] | "" | undefined;
  readonly occurrence: number | undefined;
  readonly from: "file" | "path" | undefined;
}

export type HashedWindowExtent = { readonly count: number; readonly unit: "hour" | "day" | "month" } | number | "all";

export interface HashedWindow {
  readonly kind: "natural" | "range" | "previous" | "monthToDate" | "lastMonth" | "firstMonth";
  readonly before?: HashedWindowExtent;
  readonly after?: HashedWindowExtent;
}

/** A `map` function that has dependencies. One that has none is hashed as `forms` alone. */
export interface HashedFunction {
  readonly forms: readonly unknown[];
  readonly dependencies: readonly unknown[];
}

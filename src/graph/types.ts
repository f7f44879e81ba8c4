// A compiled project: plain JSON, so that it can be cached and sent to another machine.

import type { Config } from "../definition/config.ts";
import type { FileOptions } from "../definition/source-inputs.ts";
import type { Column, StoredColumn } from "../engine/types.ts";
import type { Duration } from "../time/duration.ts";
import type { Grain } from "../time/period.ts";
import type { ZoneOffsets } from "../time/zone-offsets.ts";
import { assertDefined } from "../util/errors.ts";

/** The target of each alias, as in `aliases.json`. */
export type Aliases = Readonly<Record<string, string>>;

export interface Graph {
  readonly config: Config;
  readonly aliases: Aliases;
  /** The offsets of `config.timezone` in DuckDB's zone data, so that planning need not load DuckDB. */
  readonly zoneOffsets: ZoneOffsets;
  /** In topological order: each table follows its inputs. */
  readonly tables: readonly Table[];
}

export type Table = SourceTable | ModelTable;

/** How readers see a table: its rows in their period, its newest snapshot, or its only partition. */
export type TableKind = "event" | "entity" | "static";

interface TableBase {
  /** The table's name in the lake. */
  readonly name: string;
  /** The name of its definition, and the suffix that the table adds to it, such as `_changes`. */
  readonly defined: { readonly name: string; readonly suffix: string };
  readonly file: string;
  readonly description?: string | undefined;
  readonly tags: readonly string[];
  /** Set on an internal table, to the name of the table that it belongs to. Users cannot list or read it. */
  readonly owner?: string;
  readonly grain: Grain;
  readonly tableKind: TableKind;
  /** The range of its history in wall-clock hours. `end` is exclusive. */
  readonly start: number;
  readonly end?: number | undefined;
  readonly maxAge?: Duration | undefined;
  readonly assertions?: Assertions | undefined;
  /** Without `ds` and `hour`. */
  readonly columns: readonly StoredColumn[];
  /** Columns that are unique in each partition; empty if none are known to be. */
  readonly key: readonly string[];
  /** A hash of its definition, without comments, whitespace or table names. */
  readonly definitionHash: string;
  /** A hash of the names and types of the columns that it reads and writes, which an edit upstream can change. */
  readonly schemaHash: string;
}

export interface Assertions {
  /** A hash of all the assertions. */
  readonly definitionHash: string;
  readonly minRows: number;
  /** Each query returns the rows of one partition that violate the assertion. */
  readonly checks: readonly { readonly name: string; readonly query: ModelTable }[];
}

export interface SourceColumn extends Column {
  /** The accepted header names or dotted JSON paths; empty if the column is computed. */
  readonly fields: readonly string[];
  /** Which of several equal headers is read, from 1. */
  readonly occurrence?: number | undefined;
  /** If unset, it is read from both the file and its path, which must agree. */
  readonly from?: "file" | "path" | undefined;
  /** Set while a file is inspected, if the file's path supplies the column. */
  readonly isInPath?: true;
  readonly optional: boolean;
  readonly sql?: string | undefined;
  readonly formats: readonly string[];
  readonly zone?: string | undefined;
  /** Set on a TIMESTAMP that is read together with its instant: see `instants.ts`. */
  readonly hasInstant?: true;
}

export interface SourceInput {
  readonly glob: string;
  readonly options: FileOptions;
}

/** A row is invalid if the condition `violationSql` is true for it. */
export interface RowRule {
  readonly violationSql: string;
  readonly message: string;
}

/** A named format of change records. */
export interface CdcFormat {
  readonly format: "debezium" | "maxwell" | "dms";
  /** The source tables whose changes are read. If absent, the changes may come from any single table. */
  readonly table?: readonly string[] | undefined;
  readonly key: readonly string[];
}

export interface SourceTable extends TableBase {
  readonly kind: "source";
  /** Where a row's period comes from: a column, the path (or snapshot date) of its file, or nowhere. */
  readonly periodSource: { readonly by: "column"; readonly column: string } | { readonly by: "path" | "nothing" };
  /**
   * How deliveries are merged. `events` are appended, `latest` keeps each period's newest delivery, `dump` is validated
   * as a whole, and `changes` are appended with their file and row number, those before the start in the first day.
   */
  readonly mergeStrategy: "events" | "latest" | "dump" | "changes";
  readonly sourceInputs: readonly SourceInput[];
  /** The columns to read. Each computed column follows its dependencies. */
  readonly reads: readonly SourceColumn[];
  /** Columns that must not be null. */
  readonly required: readonly string[];
  readonly rules?: readonly RowRule[] | undefined;
  readonly stream?: CdcFormat | undefined;
  /** Set on flat changes that mark their deletes. A JSON `null` among them is a tombstone, which repeats a delete. */
  readonly skipsNullRecords?: true;
  /** Set on a table that contains the invalid rows of its inputs instead of the valid ones. */
  readonly holdsRejects?: true;
  /** Set on a table that holds only the changes ordered in the second occurrence of a repeated hour. */
  readonly holdsRepeatedHours?: true;
  /** The range in which an event keeps one row for each `key`, if its definition sets one. */
  readonly keyScope?: "period" | "table" | undefined;
  readonly order: readonly string[];
  readonly minRows: number;
  readonly emptyAfter?: Duration | undefined;
}

/** The extent of a range: a duration, a partition count, or back to the start of history. */
export type WindowExtent = Duration | number | "all";

/** Which partitions of an input one partition of a model reads. */
export type Window =
  | { readonly kind: "natural" }
  | { readonly kind: "range"; readonly before: WindowExtent; readonly after: Exclude<WindowExtent, "all"> }
  | { readonly kind: "previous"; readonly before: WindowExtent }
  | { readonly kind: "monthToDate" | "lastMonth" | "firstMonth" };

export interface Input {
  readonly table: string;
  readonly window: Window;
  /** Only the columns that the model reads. */
  readonly columns: readonly Column[];
  /** Set where the SQL relies on the input's key being unique. */
  readonly key?: readonly string[] | undefined;
}

export interface ModelTable extends TableBase {
  readonly kind: "model";
  readonly inputs: readonly Input[];
  readonly materialize: boolean;
  /** Queries over the relations of `batch-sql.ts`. `batchedSql` computes many periods, and `singlePartitionSql` one, through `$ds`. */
  readonly batchedSql?: string | undefined;
  readonly singlePartitionSql?: string | undefined;
  /** The `map` calls, if any. In `batchedSql`, `$__map0` is the rows after the first call. */
  readonly calls?: readonly MapCall[] | undefined;
  /** Absent where each column is a copy of the inputs' columns of its name. */
  readonly lineage?: Lineage | undefined;
}

export interface MapCall {
  /** The hash of its function. */
  readonly hash: string;
  readonly reads: readonly Column[];
  readonly columns: readonly Column[];
  readonly concurrency: number;
  /** A query for its input rows. */
  readonly rows: string;
}

/** Lists input columns, each as the input's index and the column's name: `0.user_id`. */
export interface Lineage {
  /** For each of the table's columns, in order, the input columns that it is computed from. */
  readonly columns: readonly (readonly string[])[];
  /** The input columns that determine which rows exist, and which are joined or grouped. */
  readonly rows: readonly string[];
}

/** Lists the other tables that a table's assertions read. */
export const listAssertionInputs = ({ name, assertions }: Table): Input[] =>
  (assertions?.checks ?? []).flatMap(({ query }) => query.inputs.filter((input) => input.table !== name));

/** Lists the inputs that must be built before `table`, including those of its assertions. */
export const listAllInputs = (table: Table): Input[] => [
  ...(table.kind === "model" ? table.inputs : []),
  ...listAssertionInputs(table),
];

export const isSelfReferencing = (table: Table): boolean =>
  table.kind === "model" && table.inputs.some((input) => input.table === table.name);

/** Returns the name of an internal table's owner, or the name of any other table. */
export const getOwnerName = ({ name, owner = name }: Table): string => owner;

/** Returns the owner's name from a table name alone, as the lake stores it. An internal table is named `<owner>$<role>`. */
export const parseOwnerName = (name: string): string => name.replace(/\$.*/, "");

/** The suffix of the internal table that holds an incremental entity's state before any change. */
export const BOOTSTRAP_SUFFIX = "$bootstrap";

export const isVisibleTable = (name: string): boolean => parseOwnerName(name) === name;

export const isView = (table: Table): table is ModelTable => table.kind === "model" && !table.materialize;

export const getTable = ({ tables }: Graph, name: string): Table =>
  assertDefined(
    tables.find((table) => table.name === name),
    "table in the graph",
  );

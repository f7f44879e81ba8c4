// Builds the inputs of definition hashes. Keys are written in their frozen order: see `stored-hash-inputs.ts`.

import type { Stage } from "../definition/models.ts";
import type { FileOptions } from "../definition/source-inputs.ts";
import type { CdcFormat, SourceColumn, SourceTable, Window, WindowExtent } from "../graph/types.ts";
import { canonicalizeSql } from "./fingerprint.ts";
import type {
  HashedCdcFormat,
  HashedFileOptions,
  HashedSource,
  HashedSourceColumn,
  HashedWindow,
  HashedWindowExtent,
} from "./stored-hash-inputs.ts";

/** The properties of a source table, apart from its columns, that determine its rows. */
export type SourceSemantics = Pick<
  SourceTable,
  | "grain"
  | "mergeStrategy"
  | "periodSource"
  | "sourceInputs"
  | "key"
  | "keyScope"
  | "required"
  | "order"
  | "minRows"
  | "stream"
>;

/**
 * `archived` affects only which deliveries a partition has and their order, which its `inputs` hash covers.
 * `expect` and `retired` affect only when it is built.
 */
type HashedOptionName = Exclude<keyof FileOptions, "archived" | "expect" | "retired">;

/** The intersection makes a new file option a type error until it is added to the hash. */
const encodeFileOptions = (options: FileOptions): HashedFileOptions & Record<HashedOptionName, unknown> => ({
  format: options.format,
  delimiter: options.delimiter,
  quote: options.quote,
  escape: options.escape,
  header: options.header,
  nulls: options.nulls,
  encoding: options.encoding,
  decimal: options.decimal,
  records: options.records,
  sheet: options.sheet,
  onBadRow: options.onBadRow,
  onChange: options.onChange,
  comment: options.comment,
  members: options.members,
});

const encodeCdcFormat = (cdcFormat: CdcFormat): HashedCdcFormat => ({
  format: cdcFormat.format,
  table: cdcFormat.table,
  key: cdcFormat.key,
});

export const encodeSource = (source: SourceSemantics): HashedSource => ({
  grain: source.grain,
  combine: source.mergeStrategy,
  dating: {
    by: source.periodSource.by,
    column: source.periodSource.by === "column" ? source.periodSource.column : undefined,
  },
  feeds: source.sourceInputs.map((input) => ({ glob: input.glob, options: encodeFileOptions(input.options) })),
  key: source.key,
  keyScope: source.keyScope,
  required: source.required,
  order: source.order,
  minRows: source.minRows,
  stream: source.stream && encodeCdcFormat(source.stream),
});

export const encodeSourceColumn = (column: SourceColumn): HashedSourceColumn => ({
  name: column.name,
  type: column.type,
  fields: column.fields,
  optional: column.optional,
  formats: column.formats,
  zone: column.zone,
  sql: column.sql && canonicalizeSql(column.sql),
  occurrence: column.occurrence,
  from: column.from,
});

const encodeWindowExtent = (extent: WindowExtent): HashedWindowExtent =>
  typeof extent === "object" ? { count: extent.count, unit: extent.unit } : extent;

export function encodeWindow(window: Window): HashedWindow {
  if (window.kind === "range")
    return { kind: "range", before: encodeWindowExtent(window.before), after: encodeWindowExtent(window.after) };
  if (window.kind === "previous") return { kind: "previous", before: encodeWindowExtent(window.before) };
  return { kind: window.kind };
}

type NamesOrExpressions = readonly string[] | Readonly<Record<string, string>>;

/** Keeps a list of names as it is, and encodes a record as pairs of a name and its canonical SQL. */
const encodeColumns = (columns: NamesOrExpressions): readonly unknown[] =>
  Array.isArray(columns) ? columns : Object.entries(columns).map(([name, sql]) => [name, canonicalizeSql(sql)]);

/** Returns the pair for a stage option that holds SQL, or no pair if the option is not set. */
const encodeSqlOption = (option: string, sql: string | readonly string[] | undefined): unknown[] =>
  sql === undefined ? [] : [[option, [sql].flat().map((text) => canonicalizeSql(text))]];

export interface StageResolver {
  /** Returns the index of a table among the model's inputs, so that its name is no part of the hash. */
  readonly getInputIndex: (table: string) => number;
  readonly getFunctionHash: (stage: Extract<Stage, { kind: "map" }>) => string;
}

/** Encodes every option of a stage that affects its rows, which excludes the `concurrency` of a `map`. */
export function encodeStage(stage: Stage, resolver: StageResolver): object {
  const kind = ["kind", stage.kind];
  switch (stage.kind) {
    case "rename":
      return { kind: "rename", columns: stage.columns };
    case "derive":
    case "select":
    case "drop":
      return [kind, ["columns", encodeColumns(stage.columns)]];
    case "lookup":
    case "rollup":
      return [
        kind,
        resolver.getInputIndex(stage.table),
        ["on", encodeColumns(stage.on)],
        ...encodeSqlOption("match", stage.match),
        ["columns", encodeColumns(stage.columns)],
      ];
    case "map":
      return [
        kind,
        ["reads", stage.reads],
        ["columns", encodeColumns(stage.columns)],
        ["fn", resolver.getFunctionHash(stage)],
        ...(stage.version === undefined ? [] : [["version", stage.version]]),
      ];
    case "filter":
      return [kind, ...encodeSqlOption("condition", stage.condition)];
    case "dedupe":
      return [kind, ["by", stage.by], ...encodeSqlOption("keep", stage.keep)];
    case "aggregate":
      return [kind, ["by", stage.by], ["columns", encodeColumns(stage.columns)]];
    case "unnest":
      return [kind, ["column", stage.column]];
    case "union":
      return [kind, resolver.getInputIndex(stage.table), stage.stages.map((nested) => encodeStage(nested, resolver))];
  }
}

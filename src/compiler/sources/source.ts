import type { ColumnDefinition, EntityDefinition, EventDefinition } from "../../definition/sources.ts";
import { isKnownZone } from "../../engine/time-zones.ts";
import { bindQuery, type Column, toStoredColumns } from "../../engine/types.ts";
import { checkNewName, findColumn, isPartitionColumn } from "../../graph/columns.ts";
import { hasDatePlaceholder } from "../../graph/glob.ts";
import { compileSourceInputs, usesCursor } from "../../graph/source-inputs.ts";
import type { SourceColumn, SourceTable } from "../../graph/types.ts";
import { buildEmptyRelationSql } from "../../sql/quote.ts";
import { parseDuration } from "../../time/duration.ts";
import { deduplicate, sortTopologically } from "../../util/collections.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { compileExpression, type Expression, withErrorContext } from "../analysis/expression.ts";
import { buildTableMetadata, type CompileContext } from "../context.ts";
import { computeSchemaHash } from "../fingerprint.ts";
import { encodeSource, encodeSourceColumn, type SourceSemantics } from "../hash-encoders.ts";
import { getPullRevision } from "../revisions/zone-data.ts";
import { describeUnknownZone } from "../time-zone.ts";
import { readTypes } from "../type-reader.ts";

/** Compiles and binds `text`, an expression over one row of `columns`. */
export async function compileRowExpression(text: string, columns: readonly Column[], { engine }: CompileContext) {
  const expression = await compileExpression(text, { engine, grain: "all" });
  if (expression.hasAggregate) throwUsageError(`"${text}": an aggregate is not allowed here. Use a model.`);
  await withErrorContext(`"${text}"`, () =>
    bindQuery(engine, `SELECT ${expression.sql} FROM (${buildEmptyRelationSql(columns)})`),
  );
  return expression;
}

async function compileColumns(declared: Readonly<Record<string, ColumnDefinition>>, context: CompileContext) {
  const specs = Object.entries(declared).map(([name, spec]) => ({
    name,
    ...(typeof spec === "string" ? { type: spec } : spec),
  }));
  for (const [index, { name }] of specs.entries()) {
    if (isPartitionColumn(name)) {
      throwUsageError(
        `"${name}" is reserved for the partition. Read it under another name: source_${name}: { type, field: "${name}" }.`,
      );
    }
    checkNewName(name, specs.slice(0, index));
  }
  const types = specs.map(({ name, type }) => [name, type] as const);
  const columns = await toStoredColumns(await readTypes(context.readType, types));
  const computed = new Map<string, Expression>();
  const reads = new Map<string, SourceColumn>();
  for (const { name, field, occurrence, from, optional = false, sql, format: formats = [], zone } of specs) {
    if (zone && !(await isKnownZone(context.engine, zone)))
      throwUsageError(describeUnknownZone(`columns.${name}.zone`, zone));
    if (sql && field) throwUsageError(`column "${name}" has both sql and field. Keep one of them.`);
    if (sql && occurrence) throwUsageError(`column "${name}" has both sql and occurrence. Keep one of them.`);
    if (sql && from) throwUsageError(`column "${name}" has both sql and from. Keep one of them.`);
    if (sql)
      computed.set(name, await withErrorContext(`column "${name}"`, () => compileRowExpression(sql, columns, context)));
    const { type } = findColumn(columns, name);
    const fields = sql ? [] : (field ?? [name]);
    reads.set(name.toLowerCase(), {
      name,
      type,
      fields,
      optional,
      sql: computed.get(name)?.sql,
      formats,
      zone,
      occurrence,
      from,
    });
  }
  const listDependencies = ({ name }: SourceColumn): string[] =>
    computed.get(name)?.columns.map(([first]) => assertDefined(first, "column name")) ?? [];
  const { order, cycles } = sortTopologically(
    new Map([...reads].map(([key, column]) => [key, listDependencies(column)])),
  );
  if (cycles[0])
    throwUsageError(
      `columns are computed from each other: ${cycles[0].join(" -> ")}. Read the field under another name.`,
    );
  if (computed.size === specs.length)
    throwUsageError("every column is computed. At least one must come from the source.");
  // Fields keep their declared order, which is that of a file without a header.
  const fields = [...reads.values()].filter(({ sql }) => sql === undefined);
  return {
    columns,
    reads: deduplicate([...fields, ...order.map((key) => assertDefined(reads.get(key), "source column"))]),
  };
}

type SourceTableOptions = Pick<
  SourceTable,
  "grain" | "tableKind" | "mergeStrategy" | "stream" | "rules" | "keyScope"
> & {
  readonly time?: string | undefined;
  readonly key?: readonly string[] | undefined;
  /** In addition to `key` and `time`. */
  readonly required?: readonly string[];
  readonly order?: readonly string[] | undefined;
  readonly minRows?: number;
};

export async function compileSourceTable(
  definition: EventDefinition | EntityDefinition,
  { time, minRows = 0, stream, rules, ...options }: SourceTableOptions,
  context: CompileContext,
): Promise<SourceTable> {
  const { columns, reads } = await compileColumns(definition.columns, context);
  const resolveColumnNames = (option: string, names: readonly string[] = []): string[] =>
    names.map((name) => findColumn(columns, name, ` for ${option}`).name);
  const [key, order] = [resolveColumnNames("key", options.key), resolveColumnNames("order", options.order)];
  const timeColumn = time === undefined ? undefined : findColumn(columns, time, " for time");
  if (timeColumn && !/^(DATE|TIMESTAMP)/.test(timeColumn.type)) {
    throwUsageError(
      `time: column "${time}" is of type ${timeColumn.type}. Make it a date or a timestamp, with a format if it needs one.`,
    );
  }
  if (timeColumn?.type === "DATE" && options.grain === "hour")
    throwUsageError(`time: "${time}" is a date, so grain cannot be "hour".`);
  if (options.mergeStrategy === "dump" && definition.source.some(usesCursor)) {
    throwUsageError(
      definition.mode === "incremental"
        ? "bootstrap: it is read whole, and once. Remove its cursor."
        : 'a dump is read whole. Remove cursor, or make the entity "incremental".',
    );
  }
  const sourceInputs = compileSourceInputs(definition.source);
  if (
    options.mergeStrategy === "changes" &&
    !timeColumn &&
    !sourceInputs.every(({ glob }) => hasDatePlaceholder(glob))
  ) {
    throwUsageError("its changes have no date. Set changes.time to a column, or put {ds} in the path.");
  }
  const periodSource: SourceTable["periodSource"] = timeColumn
    ? { by: "column", column: timeColumn.name }
    : { by: options.grain === "all" ? "nothing" : "path" };
  const required = deduplicate([
    ...(timeColumn ? [timeColumn.name] : []),
    ...key,
    ...resolveColumnNames("key", options.required),
  ]);
  const semantics: SourceSemantics = {
    grain: options.grain,
    mergeStrategy: options.mergeStrategy,
    periodSource,
    sourceInputs,
    key,
    keyScope: options.keyScope,
    required,
    order,
    minRows,
    stream,
  };
  const encodedColumns = reads.map(encodeSourceColumn);
  const metadata = buildTableMetadata(definition, context);
  const { timezone } = context.config;
  const revision = getPullRevision(timezone, { ...metadata, grain: options.grain }, sourceInputs);
  return {
    ...metadata,
    ...semantics,
    kind: "source",
    tableKind: options.tableKind,
    columns,
    reads,
    rules,
    emptyAfter: "emptyAfter" in definition && definition.emptyAfter ? parseDuration(definition.emptyAfter) : undefined,
    definitionHash: hashJson([
      timezone,
      encodeSource(semantics),
      encodedColumns,
      columns.map(({ name }) => name),
      ...revision,
    ]),
    schemaHash: computeSchemaHash(columns),
  };
}

export function compileEvent(definition: EventDefinition, context: CompileContext): Promise<SourceTable> {
  const { grain, time, key, keyScope, order, mode } = definition;
  if (order && !key && mode !== "snapshot") throwUsageError('order has no effect without a key or mode: "snapshot".');
  if (keyScope && !key) throwUsageError("keyScope has no effect without a key. Set one, or remove it.");
  if (keyScope === "table" && mode === "snapshot")
    throwUsageError(
      'keyScope: "table" cannot be used with mode: "snapshot". A snapshot is the whole of its period, so remove one of them.',
    );
  const mergeStrategy = mode === "snapshot" ? "latest" : "events";
  return compileSourceTable(
    definition,
    { grain, tableKind: "event", mergeStrategy, time, key, keyScope, order },
    context,
  );
}

export function compileDump(definition: EntityDefinition & { mode: "static" | "snapshot" }, context: CompileContext) {
  const { key, minRows, mode } = definition;
  const periodProperties =
    mode === "static"
      ? ({ grain: "all", tableKind: "static" } as const)
      : ({ grain: "day", tableKind: "entity" } as const);
  return compileSourceTable(definition, { ...periodProperties, mergeStrategy: "dump", key, minRows }, context);
}

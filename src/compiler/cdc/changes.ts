// Compiles the source tables of an incremental entity: its delivered changes, and its initial state.

import type { CdcDefinition, ColumnDefinition, EntityDefinition } from "../../definition/sources.ts";
import { toStoredColumns } from "../../engine/types.ts";
import { compileSourceInputs } from "../../graph/source-inputs.ts";
import { BOOTSTRAP_SUFFIX, type SourceTable } from "../../graph/types.ts";
import { deduplicate } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import type { CompileContext } from "../context.ts";
import { computeSchemaHash } from "../fingerprint.ts";
import { addInstantOrder, filterInstantOrder, getInstantName } from "../sources/instants.ts";
import { hasQuarantine } from "../sources/rejects.ts";
import { compileSourceTable } from "../sources/source.ts";
import { readTypes } from "../type-reader.ts";
import { buildCdcRules, checkCdcOptions, getCdcColumns, isDatedByPath, RAW_COLUMNS } from "./cdc-columns.ts";

export type IncrementalDefinition = EntityDefinition & { mode: "incremental" };

export const getChangesTableName = (entity: string): string => `${entity}_changes`;

const isStored = ({ name }: { name: string }): boolean => !Object.values<string>(RAW_COLUMNS).includes(name);

/** Defaults the format of a binary `column` to base64, in which Debezium and Maxwell write bytes. */
function applyBase64Format(column: ColumnDefinition): ColumnDefinition {
  const spec = typeof column === "string" ? { type: column } : column;
  return /^(blob|bytea|(var)?binary)\b/i.test(spec.type) && !spec.sql ? { format: ["base64"], ...spec } : column;
}

/** Builds the columns and source options for reading records in a named CDC format. */
function buildCdcSourceOptions(definition: IncrementalDefinition, changes: CdcDefinition, hasTimeColumn: boolean) {
  const { format, table } = changes;
  const entityColumns = Object.entries(definition.columns).map(([name, spec]) => [
    name,
    format === "dms" ? spec : applyBase64Format(spec),
  ]);
  return {
    columns: { ...Object.fromEntries(entityColumns), ...getCdcColumns(changes) },
    time: hasTimeColumn ? "_time" : undefined,
    stream: { format, table, key: definition.key },
    rules: buildCdcRules(changes, definition.key, hasTimeColumn),
  };
}

/** Builds the columns and source options of the changes table. */
function buildChangesOptions(definition: IncrementalDefinition) {
  const { changes, key } = definition;
  const reservedName = Object.keys({ ...definition.columns, ...(!changes.format && changes.columns) }).find(
    (name) =>
      /^_(file|row|deleted|order\d+)$/i.test(name) || (changes.format && Object.hasOwn(getCdcColumns(changes), name)),
  );
  if (reservedName)
    throwUsageError(`"${reservedName}" is reserved in an incremental entity. Read it under another name, with field.`);
  if (changes.format) {
    checkCdcOptions(changes);
    return buildCdcSourceOptions(definition, changes, !isDatedByPath(changes, compileSourceInputs(definition.source)));
  }
  const duplicateName = Object.keys(changes.columns).find((name) => Object.hasOwn(definition.columns, name));
  if (duplicateName)
    throwUsageError(`"${duplicateName}" is in both columns and changes.columns. Keep it in one of them.`);
  const order = changes.order ?? (changes.time ? [changes.time] : []);
  return {
    columns: { ...definition.columns, ...changes.columns },
    time: changes.time,
    order,
    required: [...key, ...order],
  };
}

export async function compileChanges(definition: IncrementalDefinition, context: CompileContext): Promise<SourceTable> {
  const { columns, ...sourceOptions } = buildChangesOptions(definition);
  const table = await compileSourceTable(
    {
      ...definition,
      name: getChangesTableName(definition.name),
      columns,
      description: `Changes to ${definition.name}.`,
    },
    { grain: "day", tableKind: "event", mergeStrategy: "changes", ...sourceOptions },
    context,
  );
  const positionColumns = await toStoredColumns([
    await context.readType("_file", "varchar"),
    await context.readType("_row", "bigint"),
  ]);
  return {
    ...table,
    ...(!definition.changes.format && definition.changes.deleted && { skipsNullRecords: true }),
    maxAge: undefined,
    columns: [...table.columns.filter((column) => !table.stream || isStored(column)), ...positionColumns],
  };
}

/**
 * The stored changes have only wall-clock times. This table repeats those whose order falls in the second occurrence of
 * a repeated hour, with their instants. Returns undefined if the order of `changes` cannot fall in one.
 */
export async function compileRepeatedHours(
  entity: string,
  changes: SourceTable,
  context: CompileContext,
): Promise<SourceTable | undefined> {
  const table = addInstantOrder(changes, context.config.timezone);
  if (!table) return undefined;
  const names = filterInstantOrder(deduplicate(table.order), table.reads).map(getInstantName);
  const types = [
    ...changes.columns.map(({ name, type }) => [name, type] as const),
    ...names.map((name) => [name, "timestamptz"] as const),
  ];
  const columns = await toStoredColumns(await readTypes(context.readType, types));
  return {
    ...table,
    name: `${entity}$repeated`,
    owner: entity,
    holdsRepeatedHours: true,
    columns,
    schemaHash: computeSchemaHash(columns),
  };
}

export async function compileBootstrap(
  definition: IncrementalDefinition,
  context: CompileContext,
): Promise<SourceTable | undefined> {
  const { name, bootstrap: source, changes, key } = definition;
  if (!source) return undefined;
  if (source.some(hasQuarantine))
    throwUsageError("bootstrap: its rows cannot be quarantined. Correct them, and remove onBadRow.");
  // DMS writes its full load as it does its changes. Any other bootstrap is an ordinary dump.
  const { columns, ...sourceOptions } =
    changes.format === "dms" ? buildCdcSourceOptions(definition, changes, false) : { columns: definition.columns };
  const table = await compileSourceTable(
    { ...definition, name: name + BOOTSTRAP_SUFFIX, columns, source },
    { grain: "all", tableKind: "static", mergeStrategy: "dump", key, ...sourceOptions },
    context,
  );
  return {
    ...table,
    owner: name,
    columns: table.columns.filter((column) => Object.hasOwn(definition.columns, column.name)),
  };
}

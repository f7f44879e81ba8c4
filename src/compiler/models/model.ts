import type { ModelDefinition, RangeDefinition } from "../../definition/models.ts";
import { type Node, parseQuery } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import { toPlainColumns, toStoredColumns } from "../../engine/types.ts";
import { checkNewNames, findColumn, isSameName } from "../../graph/columns.ts";
import { type Input, isView, type ModelTable, type Table, type TableKind, type Window } from "../../graph/types.ts";
import { parseDuration } from "../../time/duration.ts";
import { type Grain, parsePeriod } from "../../time/period.ts";
import { hasRepeatedBoundarySince } from "../../time/zone.ts";
import { deduplicate } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import { suggestName } from "../../util/format.ts";
import { hashJson } from "../../util/hash.ts";
import { listParameters } from "../analysis/determinism.ts";
import { findTableRefs, getTableName } from "../analysis/references.ts";
import { buildTableMetadata, type CompileContext } from "../context.ts";
import { computeSchemaHash } from "../fingerprint.ts";
import { encodeWindow } from "../hash-encoders.ts";
import { listRevisions } from "../revisions/revisions.ts";
import { readTypes } from "../type-reader.ts";
import type { InputTable } from "./body.ts";
import { compilePipeline, listStageTables } from "./pipeline.ts";
import { compileSqlModel } from "./sql-model.ts";

/** A model with the names of the tables it reads, which is all that is needed to order the project. */
export interface ParsedModel {
  readonly definition: ModelDefinition;
  readonly tree: Node;
  readonly reads: readonly string[];
}

export async function parseModel(engine: Engine, definition: ModelDefinition): Promise<ParsedModel> {
  if ("from" in definition)
    return { definition, tree: {}, reads: deduplicate([definition.from, ...listStageTables(definition.stages)]) };
  const tree = await parseQuery(engine, definition.sql);
  return { definition, tree, reads: deduplicate(findTableRefs(tree).map(getTableName)) };
}

function inferGrain({ definition, tree, reads }: ParsedModel, inputTables: readonly Table[]): Grain {
  if (definition.grain) return definition.grain;
  const fromTable = "from" in definition && inputTables.find(({ name }) => name === definition.from);
  if (fromTable) return fromTable.grain;
  const isPeriodic = reads.includes(definition.name) || listParameters(tree).length > 0;
  return isPeriodic || inputTables.some(({ grain }) => grain !== "all") ? "day" : "all";
}

function inferTableKind(grain: Grain, inputTables: readonly Table[]): TableKind {
  const inputKinds = inputTables.map(({ tableKind }) => tableKind);
  return grain === "all"
    ? "static"
    : inputKinds.includes("entity") && !inputKinds.includes("event")
      ? "entity"
      : "event";
}

/** Returns a model's default history: that of the tables that its rows come from. */
function inferHistory(
  { definition }: ParsedModel,
  tableKind: TableKind,
  inputTables: readonly Table[],
): Pick<Table, "start" | "end"> | undefined {
  const sourceNames = "from" in definition ? [definition.from, ...listStageTables(definition.stages, "union")] : [];
  const namedTables = inputTables.filter(({ name, grain }) => sourceNames.includes(name) && grain !== "all");
  const rowSources =
    namedTables.length > 0
      ? namedTables
      : inputTables.filter((table) => table.tableKind === tableKind && tableKind !== "static");
  const end = Math.max(...rowSources.map((table) => table.end ?? Infinity));
  return rowSources.length > 0
    ? { start: Math.min(...rowSources.map(({ start }) => start)), end: end < Infinity ? end : undefined }
    : undefined;
}

function buildWindow(range: RangeDefinition | undefined, isSelf: boolean): Window {
  const parseExtent = (value: string | number) => (typeof value === "number" ? value : parseDuration(value));
  const before = range?.before === "all" ? "all" : parseExtent(range?.before ?? Number(isSelf));
  if (isSelf && range?.after) throwUsageError("ranges: a model cannot read its own later partitions. Remove after.");
  if (isSelf) return { kind: "previous", before };
  return range ? { kind: "range", before, after: parseExtent(range.after ?? 0) } : { kind: "natural" };
}

function checkRanges({ definition, reads }: ParsedModel, grain: Grain, inputTables: readonly Table[]): void {
  for (const name of Object.keys(definition.ranges)) {
    if (!reads.includes(name)) throwUsageError(`ranges: it does not read "${name}". ${suggestName(name, reads)}`);
    if (inputTables.find((table) => table.name === name)?.grain === "all") {
      throwUsageError(`ranges: "${name}" has one partition for all time, so it takes no range.`);
    }
  }
  const eventNames = inputTables.filter(({ tableKind }) => tableKind === "event").map(({ name }) => name);
  const unrangedNames = eventNames.filter((name) => !Object.hasOwn(definition.ranges, name));
  if ("sql" in definition && grain !== "all" && eventNames.length > 1 && unrangedNames.length > 0) {
    const example = unrangedNames.map((name) => `${name}: {}`).join(", ");
    throwUsageError(
      `it reads several event tables, whose matching rows may fall in other periods. Give each a range: ranges: { ${example} } means this period alone.`,
    );
  }
}

function checkSelfReference({ definition }: ParsedModel, grain: Grain): void {
  if (!definition.columns)
    throwUsageError('it reads itself, so it must declare its columns: columns: { total: "bigint" }.');
  if (grain === "all")
    throwUsageError('it reads itself, but at grain "all" there is no previous partition. Set a grain.');
  if (!definition.materialize) throwUsageError("it reads itself, so it cannot be a view. Remove materialize: false.");
}

export async function compileModel(parsed: ParsedModel, context: CompileContext): Promise<ModelTable> {
  const { definition, tree, reads } = parsed;
  const { name: modelName, ranges, materialize } = definition;
  const inputTables = reads.filter((name) => name !== modelName).map(context.getTable);
  const grain = inferGrain(parsed, inputTables);
  const tableKind = inferTableKind(grain, inputTables);
  checkRanges(parsed, grain, inputTables);
  if (reads.includes(modelName)) checkSelfReference(parsed, grain);
  const declaredColumns = await readTypes(context.readType, Object.entries(definition.columns ?? {}));
  checkNewNames(declaredColumns);
  const selfTable = { name: modelName, grain, tableKind, columns: await toStoredColumns(declaredColumns), key: [] };
  const modelInputs = reads.map((name): InputTable => {
    const isRanged = Object.hasOwn(ranges, name) || name === modelName;
    const table = name === modelName ? selfTable : context.getTable(name);
    return { ...table, isRanged: isRanged || (grain === "all" && table.tableKind === "event") };
  });
  const { timezone, start } = context.config;
  const historyStart = Math.min(parsePeriod(start), parsePeriod(definition.start ?? start));
  const options = { grain, hasRepeatedBoundary: hasRepeatedBoundarySince(timezone, grain, historyStart) };
  const body =
    "from" in definition
      ? await compilePipeline(context.engine, definition, options, modelInputs)
      : await compileSqlModel(context.engine, { text: definition.sql, tree }, options, modelInputs);

  if (body.calls && !materialize)
    throwUsageError(
      "it has a map stage, which no query could call, so it cannot be a view. Remove materialize: false.",
    );
  for (const { name } of declaredColumns) findColumn(body.outputs, name, " in its result, though columns declares it");
  checkNewNames(body.outputs);
  const columns = await toStoredColumns(
    body.outputs.map(({ name, type }) => ({
      name,
      type: declaredColumns.find((column) => isSameName(column.name, name))?.type ?? type,
    })),
  );
  const inputs = modelInputs.map(
    ({ name, key, columns }, index): Input => ({
      table: name,
      window: buildWindow(Object.hasOwn(ranges, name) ? ranges[name] : undefined, name === modelName),
      columns: toPlainColumns(columns.filter((column) => body.readsColumn(index, column.name))),
      key: body.uniqueKeyInputs.has(index) ? key : undefined,
    }),
  );
  const views = inputTables.filter(isView);
  const windows = inputs.map(({ window }) => encodeWindow(window));
  const types = selfTable.columns.map(({ name, type }) => [name, type]);
  const viewHashes = views.map(({ definitionHash }) => definitionHash);
  const revisions = await listRevisions(context.engine, definition, tree, grain);
  if (body.hasInstantBounds) revisions.push("instant-bounds");
  return {
    ...buildTableMetadata(definition, context, inferHistory(parsed, tableKind, inputTables)),
    kind: "model",
    grain,
    tableKind,
    columns,
    key: [],
    inputs,
    materialize,
    batchedSql: body.batchedSql,
    singlePartitionSql: body.singlePartitionSql,
    calls: body.calls,
    lineage: body.lineage,
    definitionHash: hashJson([timezone, grain, body.definitionHash, windows, types, viewHashes, ...revisions]),
    schemaHash: computeSchemaHash(
      columns,
      ...inputs.map((input) => input.columns),
      ...views.map(({ schemaHash }) => schemaHash),
    ),
  };
}

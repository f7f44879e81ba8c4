import { type Node, parseQuery, serializeNode, unparseQuery } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import { type BoundColumn, bindQuery } from "../../engine/types.ts";
import { buildPeriodLiterals, wrapInEmptyBatch } from "../../graph/batch-sql.ts";
import { getVisibleColumns, isPartitionColumn } from "../../graph/columns.ts";
import { getInputRelation, getWindowColumn, PARTITION_INDEX, WINDOW_INDEX } from "../../sql/internal-names.ts";
import { buildEmptyRelationSql, quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { fillParameters, getIdentifier, type Token, trimSql } from "../../sql/tokenizer.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { checkDeterministic } from "../analysis/determinism.ts";
import { traceQuery } from "../analysis/lineage/query.ts";
import { orderQueries } from "../analysis/ordering/queries.ts";
import { findColumnPaths, findTableRefs, readsUnnamedColumns } from "../analysis/references.ts";
import { buildBatchQuery, type QueryInput } from "../batching/batch-query.ts";
import { canonicalizeSql } from "../fingerprint.ts";
import type { BodyOptions, InputTable, ModelBody } from "./body.ts";
import { resolveInstantBounds } from "./instant-bounds.ts";
import { checkPartitionOutput, nameParameters } from "./partition-outputs.ts";

/** Binds the query as it was written, so that column names and errors match the author's text. */
function bindAsWritten(engine: Engine, sql: string, inputs: readonly InputTable[]): Promise<BoundColumn[]> {
  const views = inputs.map(
    (input) => `CREATE TEMP VIEW ${quoteIdentifier(input.name)} AS ${buildEmptyRelationSql(getVisibleColumns(input))}`,
  );
  return bindQuery(engine, sql, views);
}

function canonicalizeWithoutTableNames(sql: string, tree: Node, inputs: readonly InputTable[]): string[] {
  // DuckDB counts bytes, and tokens count characters.
  const bytes = Buffer.from(sql);
  const referenceOffsets = new Set(
    findTableRefs(tree).map((node) => bytes.toString("utf8", 0, node.query_location).length),
  );
  return canonicalizeSql(sql, (token: Token, next) => {
    const index = inputs.findIndex(({ name }) => name === getIdentifier(token));
    return index >= 0 && (referenceOffsets.has(token.offset) || next?.text === ".") ? `input ${index}` : undefined;
  });
}

/** Binds each input's name to the rows that one partition reads. */
function scopeToPartition(sql: string, inputs: readonly QueryInput[]): string {
  const relations = inputs.map(
    ({ name, selectList }, index) =>
      `${quoteIdentifier(name)} AS NOT MATERIALIZED (SELECT ${selectList} FROM ${getInputRelation(index)} WHERE ${WINDOW_INDEX} = $${getWindowColumn(index)})`,
  );
  return `${relations.length > 0 ? `WITH ${relations.join(", ")} ` : ""}SELECT * FROM (${sql})`;
}

const listTypes = (columns: readonly BoundColumn[]): string => columns.map(({ type }) => String(type)).join();

export async function compileSqlModel(
  engine: Engine,
  { text, tree }: { text: string; tree: Node },
  { grain, hasRepeatedBoundary }: BodyOptions,
  inputs: readonly InputTable[],
): Promise<ModelBody> {
  const originalSql = trimSql(text);
  checkDeterministic(tree, grain);
  const renderSql = async (editedTree: Node) =>
    serializeNode(editedTree) === serializeNode(tree) ? originalSql : unparseQuery(engine, editedTree);
  const namedTree = structuredClone(tree);
  nameParameters(namedTree);
  const namedSql = await renderSql(namedTree);
  const boundColumns = await bindAsWritten(engine, fillParameters(namedSql, buildPeriodLiterals(grain, 0)), inputs);
  for (const { name } of boundColumns)
    if (isPartitionColumn(name)) checkPartitionOutput(name.toLowerCase(), tree, grain, inputs);
  const outputs = boundColumns.filter(({ name }) => !isPartitionColumn(name));
  const referencedNames = new Set(findColumnPaths(tree).flat());
  const readsAll = readsUnnamedColumns(tree);
  const readsColumn = (_inputIndex: number, column: string): boolean =>
    readsAll || referencedNames.has(column.toLowerCase());

  const queryInputs = inputs.map((input, index) => {
    const names = getVisibleColumns(input).flatMap(({ name }) => (readsColumn(index, name) ? [name] : []));
    return {
      name: input.name,
      selectList: quoteIdentifiers(names) || "true AS __row",
      isStatic: input.grain === "all",
    };
  });
  const columns = inputs.map((input) => input.columns);
  const buildProbe = (sql: readonly string[]) =>
    wrapInEmptyBatch(grain, columns, scopeToPartition(sql.join(), queryInputs));
  const [resolvedSql] = (hasRepeatedBoundary && (await resolveInstantBounds(engine, [namedSql], buildProbe))) || [];
  const editedTree = resolvedSql ? await parseQuery(engine, resolvedSql) : namedTree;
  const columnNames = inputs.flatMap(getVisibleColumns).map(({ name }) => name);
  await orderQueries(engine, editedTree, columnNames);
  const sql = await renderSql(editedTree);

  const outputNames = boundColumns.map((_, index) => `__c${index}`);
  const items = outputs
    .map((column) => `__c${boundColumns.indexOf(column)} AS ${quoteIdentifier(column.name)}`)
    .join(", ");
  if (!items) throwUsageError("it has no column other than ds and hour. Select at least one.");
  const singlePartitionSql = `SELECT $${PARTITION_INDEX} AS ${PARTITION_INDEX}, ${items} FROM (${scopeToPartition(sql, queryInputs)}) AS __result(${outputNames})`;
  const bindBatch = (query: string) => bindQuery(engine, wrapInEmptyBatch(grain, columns, query));
  const keyedSql =
    grain !== "all" &&
    (await buildBatchQuery(
      engine,
      { sql: originalSql, tree: editedTree },
      { grain, inputs: queryInputs, outputNames },
    ));
  const candidate = keyedSql ? `SELECT ${PARTITION_INDEX}, ${items} FROM (${keyedSql})` : undefined;
  const batchedColumns = candidate && (await bindBatch(candidate).catch(() => undefined));
  const hasSameTypes = batchedColumns && listTypes(batchedColumns.slice(1)) === listTypes(outputs);
  const batchedSql = hasSameTypes ? candidate : undefined;
  if (!batchedSql) await bindBatch(singlePartitionSql);
  const definitionHash = canonicalizeWithoutTableNames(originalSql, tree, inputs);
  const traced = traceQuery(tree, inputs, boundColumns.length, readsColumn);
  const lineage = {
    ...traced,
    columns: outputs.map((column) => assertDefined(traced.columns[boundColumns.indexOf(column)], "column lineage")),
  };
  return {
    outputs,
    lineage,
    singlePartitionSql,
    batchedSql,
    readsColumn,
    uniqueKeyInputs: new Set(),
    definitionHash,
    hasInstantBounds: Boolean(resolvedSql),
  };
}

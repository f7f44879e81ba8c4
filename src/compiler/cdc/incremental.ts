// An incremental entity is up to five tables:
//   name_changes     the delivered changes, by day
//   name$bootstrap   the state before any change
//   name$repeated    the changes in the second occurrence of a repeated hour, with their instants
//   name$carry       a monthly checkpoint of each key's highest-ranked change so far. It keeps deletes and each
//                    change's order, because a lower-ranked change may have a later date
//   name             by day, last month's checkpoint merged with this month's changes so far
// So a day costs one snapshot and at most a month of changes, however long the history.

import { bindQuery, type Column, toPlainColumns, toStoredColumns } from "../../engine/types.ts";
import { wrapInEmptyBatch } from "../../graph/batch-sql.ts";
import { findColumn } from "../../graph/columns.ts";
import type { Input, ModelTable, SourceTable, Table, Window } from "../../graph/types.ts";
import { getInputRelation } from "../../sql/internal-names.ts";
import { hashJson } from "../../util/hash.ts";
import { buildTableMetadata, type CompileContext } from "../context.ts";
import { computeSchemaHash } from "../fingerprint.ts";
import { compileBootstrap, compileChanges, compileRepeatedHours, type IncrementalDefinition } from "./changes.ts";
import { buildFlatMerge } from "./merge.ts";
import { buildCdcMerge } from "./merge-cdc.ts";

const createInput = ({ name }: { name: string }, kind: Window["kind"], columns: readonly Column[]): Input => ({
  table: name,
  window: kind === "previous" ? { kind, before: 1 } : kind === "range" ? { kind, before: 0, after: 0 } : { kind },
  columns: toPlainColumns(columns),
});

export async function compileIncremental(
  definition: IncrementalDefinition,
  context: CompileContext,
): Promise<[SourceTable, ...Table[]]> {
  const { name, changes: changesDefinition } = definition;
  const changes = await compileChanges(definition, context);
  const columns = changes.columns.filter((column) => Object.hasOwn(definition.columns, column.name));
  const key = definition.key.map((keyColumn) => findColumn(columns, keyColumn, " for key").name);
  const bootstrap = await compileBootstrap(definition, context);
  const repeatedHours = await compileRepeatedHours(name, changes, context);
  const mergeInputs = { changes, columns, key, hasBootstrap: bootstrap !== undefined, repeatedHours };
  const mergeSql = changesDefinition.format
    ? buildCdcMerge(mergeInputs, changesDefinition)
    : await buildFlatMerge(mergeInputs, changesDefinition.deleted ?? "false", context);
  const changeColumns = mergeSql.reads;
  const columnsWithInstants = [...changeColumns, ...(repeatedHours?.columns.slice(changes.columns.length) ?? [])];
  const checkpointColumns = await toStoredColumns(
    await bindQuery(
      context.engine,
      wrapInEmptyBatch(
        "month",
        [columnsWithInstants],
        `SELECT ${mergeSql.checkpointSelectList} FROM ${getInputRelation(0)}`,
      ),
    ),
  );

  const hashInputs = [
    changes.definitionHash,
    bootstrap?.definitionHash,
    key,
    mergeSql.definitionHash,
    ...(repeatedHours ? [repeatedHours.definitionHash] : []),
  ];
  const commonProperties = {
    ...buildTableMetadata(definition, context),
    kind: "model",
    materialize: true,
    key,
    tableKind: "entity",
  } as const;
  const bootstrapInputs = bootstrap ? [createInput(bootstrap, "firstMonth", columns)] : [];
  const getRepeatedInputs = (kind: Window["kind"]): Input[] =>
    repeatedHours ? [createInput(repeatedHours, kind, columnsWithInstants)] : [];
  const checkpointRef = { name: `${name}$carry` };
  const checkpoint: ModelTable = {
    ...commonProperties,
    ...checkpointRef,
    owner: name,
    grain: "month",
    columns: checkpointColumns,
    inputs: [
      createInput(changes, "range", changeColumns),
      createInput(checkpointRef, "previous", checkpointColumns),
      ...bootstrapInputs,
      ...getRepeatedInputs("range"),
    ],
    key: mergeSql.checkpointKey,
    singlePartitionSql: mergeSql.checkpointSql,
    definitionHash: hashJson(["carry", hashInputs]),
    schemaHash: computeSchemaHash(checkpointColumns),
  };
  const entity: ModelTable = {
    ...commonProperties,
    grain: "day",
    columns,
    inputs: [
      createInput(changes, "monthToDate", changeColumns),
      createInput(checkpoint, "lastMonth", checkpointColumns),
      ...bootstrapInputs,
      ...getRepeatedInputs("monthToDate"),
    ],
    batchedSql: mergeSql.snapshotsSql,
    definitionHash: hashJson(["entity", hashInputs]),
    schemaHash: computeSchemaHash(columns),
  };
  return [changes, ...(bootstrap ? [bootstrap] : []), ...(repeatedHours ? [repeatedHours] : []), checkpoint, entity];
}

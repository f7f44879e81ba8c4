// A pipeline is split at each `map`: its input rows are stored in a table, and continue with the function's outputs added.

import type { Stage } from "../../definition/models.ts";
import { toPlainColumns, toStoredColumns } from "../../engine/types.ts";
import { checkNewNames, findColumn } from "../../graph/columns.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { createTypeReader, readTypes } from "../type-reader.ts";
import { getStageHash } from "../udf/user-functions.ts";
import type { StageQueryBuilder, StageRelation, UdfBoundary } from "./relation.ts";

export async function compileMap(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  stage: Stage & { kind: "map" },
): Promise<StageRelation> {
  const readColumns = deduplicate(stage.reads.map((name) => findColumn(upstream.columns, name)));
  const inputs = await pipeline.bindColumns(
    `SELECT ${quoteIdentifiers(readColumns.map(({ name }) => name))} FROM ${upstream.relation}`,
  );
  const outputs = await readTypes(createTypeReader(pipeline.engine), Object.entries(stage.columns));
  checkNewNames(outputs, upstream.columns);
  const [reads, columns] = [
    toPlainColumns(await toStoredColumns(inputs)),
    toPlainColumns(await toStoredColumns(outputs)),
  ];
  const origins = readColumns.flatMap((column) => column.origins);
  const added = columns.map(({ name }) => pipeline.addComputedColumn({ name, sql: quoteIdentifier(name) }, origins));
  const relation = pipeline.addUdfBoundary({
    call: { hash: getStageHash(stage), reads, columns, concurrency: stage.concurrency },
    from: upstream.relation,
    origins: added.map((column) => assertDefined(column.origins[0], "column origin")),
  });
  return { ...upstream, relation, columns: [...upstream.columns, ...added] };
}

/** Builds the SQL for a `map` call whose outputs are unused: each is null. */
export const buildSkippedUdfSql = ({ call, from }: UdfBoundary): string =>
  `SELECT *, ${call.columns.map(({ name, type }) => `NULL::${type} AS ${quoteIdentifier(name)}`).join(", ")} FROM ${from}`;

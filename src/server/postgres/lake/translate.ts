// Turns a client's query into checked SQL for DuckDB, with the types of its parameters and columns.

import { getTableName } from "../../../compiler/analysis/references.ts";
import { listDescendants, parseQuery, unparseQuery } from "../../../engine/ast.ts";
import type { Engine } from "../../../engine/engine.ts";
import { describeColumns } from "../../../engine/prepared.ts";
import type { Column } from "../../../engine/types.ts";
import { assertTreeAllowed } from "../../../query/sandbox.ts";
import { fillParameters } from "../../../sql/tokenizer.ts";
import type { LakePlanRequest } from "../requests.ts";
import type { PostgresType } from "../types.ts";
import { translateDialect } from "./dialect.ts";
import { castIntegerSums, resolveParameterTypes } from "./inference.ts";
import { nameColumns, resolveSchemas, translateTokens } from "./names.ts";
import { getDuckDBType } from "./parameters.ts";

export interface Translation {
  /** Its parameters are not cast yet. */
  readonly sql: string;
  readonly parameterTypes: readonly PostgresType[];
  readonly columns: readonly Column[];
}

/** Replaces each `$n` by `expressions[n - 1]`. */
export const replaceParameters = (sql: string, expressions: readonly string[]): string =>
  fillParameters(sql, Object.fromEntries(expressions.map((expression, index) => [index + 1, expression])));

/** The request's views must be defined in `engine`, with or without their files. */
export async function translateQuery(engine: Engine, request: LakePlanRequest): Promise<Translation> {
  const tree = await parseQuery(engine, translateTokens(request.sql));
  resolveSchemas(tree);
  const qualifiedNames = listDescendants(tree).flatMap((node) =>
    request.views.some(({ name }) => getTableName(node) === `main.${name}`) ? [getTableName(node)] : [],
  );
  assertTreeAllowed(tree, [...request.viewNames, ...qualifiedNames], "fde serve");
  nameColumns(tree);
  const parameterTypes = await resolveParameterTypes(engine, tree, request.parameterOids);
  translateDialect(tree);
  await castIntegerSums(engine, tree, parameterTypes);
  const sql = await unparseQuery(engine, tree);
  const casts = parameterTypes.map((type, index) => `CAST($${index + 1} AS ${getDuckDBType(type)})`);
  return { sql, parameterTypes, columns: await describeColumns(engine, replaceParameters(sql, casts)) };
}

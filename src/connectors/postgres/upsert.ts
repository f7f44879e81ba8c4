// Upserts rows so that each key has its row from the newest partition that contains the key.

import type { Client } from "pg";
import { buildKeyDescriptionSql, quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";
import { FdeError, hasCode } from "../../util/errors.ts";

export interface UpsertOptions {
  readonly client: Client;
  readonly table: string;
  readonly columns: readonly string[];
  readonly key: readonly string[];
  /** Those of `ds` and `hour` that the table has. */
  readonly periodColumns: readonly string[];
  /** A condition that is true if the row aliased `target` is from a partition that has changed or been removed. */
  readonly outdatedSql: string;
  /** A condition that is true if the row aliased `target` is in a partition that fde has written. */
  readonly ownedSql: string;
  /** Copies the changed partitions into `targetTable`. */
  readonly loadChanged: (targetTable: string) => Promise<void>;
  /** Copies the older, unchanged partitions into `targetTable`. */
  readonly loadOlder: (targetTable: string) => Promise<void>;
}

const STAGING_TABLE = "pg_temp.fde_stage";

const formatTuple = (alias: string, names: readonly string[]): string =>
  `(${names.map((name) => `${alias}.${quoteIdentifier(name)}`).join(", ")})`;

async function checkKeys({ client, key, periodColumns }: UpsertOptions): Promise<void> {
  const groupColumns = deduplicate([...key, ...periodColumns]);
  const nullKeySql = key.map((name) => `${quoteIdentifier(name)} IS NULL`).join(" OR ");
  const { rows } = await client.query<{ fde_row: string; fde_null: boolean }>(
    `SELECT ${buildKeyDescriptionSql(groupColumns.map((name) => ({ name, sql: quoteIdentifier(name) })))} AS fde_row, ${nullKeySql} AS fde_null
    FROM ${STAGING_TABLE} GROUP BY ${quoteIdentifiers(groupColumns)} HAVING count(*) > 1 OR ${nullKeySql} LIMIT 1`,
  );
  for (const row of rows) {
    const fix = row.fde_null ? "Filter such rows out" : "Add columns to the key";
    const problem = `its key is ${row.fde_null ? "null" : "repeated"} at ${row.fde_row}`;
    throw new FdeError("data", `${problem}. ${fix}, or send without a key.`);
  }
}

/** Throws if a staged row would overwrite a row that fde did not write. */
async function checkForeignRows({ client, table, key, ownedSql }: UpsertOptions): Promise<void> {
  const keyColumns = key.map((name) => ({ name, sql: `target.${quoteIdentifier(name)}` }));
  const { rows } = await client.query<{ fde_row: string }>(
    `SELECT ${buildKeyDescriptionSql(keyColumns)} AS fde_row FROM ${table} AS target
    JOIN ${STAGING_TABLE} AS staged ON ${formatTuple("staged", key)} = ${formatTuple("target", key)}
    WHERE ${ownedSql} IS NOT TRUE LIMIT 1`,
  );
  for (const row of rows) {
    const problem = `the table has a row with ${row.fde_row} that this lake did not write, and sending would overwrite it`;
    throw new FdeError("data", `${problem}. Move or delete such rows, or send to another table.`);
  }
}

export async function upsertRows(options: UpsertOptions): Promise<void> {
  const { client, table, columns, key, periodColumns, outdatedSql } = options;
  const buildNotOlderSql = (alias: string): string =>
    periodColumns.length > 0
      ? `coalesce(${formatTuple(alias, periodColumns)} >= ${formatTuple("target", periodColumns)}, true)`
      : "true";
  const buildUnmatchedRowsSql = (condition: string): string => `FROM ${table} AS target WHERE ${outdatedSql}
    AND NOT EXISTS (SELECT FROM ${STAGING_TABLE} AS staged WHERE ${formatTuple("staged", key)} = ${formatTuple("target", key)} AND ${condition})`;

  await client.query(
    `CREATE TEMP TABLE ${STAGING_TABLE} ON COMMIT DROP AS SELECT ${quoteIdentifiers(columns)} FROM ${table} LIMIT 0`,
  );
  await options.loadChanged(STAGING_TABLE);
  await client.query(`ANALYZE ${STAGING_TABLE}`);
  // A key that was removed from its partition falls back to its row in an older partition, which only the lake has.
  if ((await client.query(`SELECT ${buildUnmatchedRowsSql(buildNotOlderSql("staged"))} LIMIT 1`)).rowCount)
    await options.loadOlder(STAGING_TABLE);
  await checkKeys(options);
  await checkForeignRows(options);
  await client.query(`DELETE ${buildUnmatchedRowsSql("true")}`);
  const newestFirst = [quoteIdentifiers(key), ...periodColumns.map((name) => `${name} DESC`)].join(", ");
  const upsert = client.query(
    `INSERT INTO ${table} AS target (${quoteIdentifiers(columns)})
    SELECT DISTINCT ON (${quoteIdentifiers(key)}) * FROM ${STAGING_TABLE} ORDER BY ${newestFirst}
    ON CONFLICT (${quoteIdentifiers(key)}) DO UPDATE SET (${quoteIdentifiers(columns)}) = ROW${formatTuple("excluded", columns)}
    WHERE ${outdatedSql} OR ${buildNotOlderSql("excluded")}`,
  );
  await upsert.catch((error) => {
    const fix = `Run CREATE UNIQUE INDEX ON ${table} (${quoteIdentifiers(key)}); or send without a key.`;
    throw hasCode(error, "42P10") ? new FdeError("data", `the table has no unique index on its key. ${fix}`) : error;
  });
}

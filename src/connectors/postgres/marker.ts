// Stores the marker of a destination table in `_fde_destinations`, in the same schema. A comment on the table would
// replace the user's, and only the table's owner could write it. A row refers to its table as a `regclass`, so it follows
// a rename or a dump, and does not apply to a new table of the same name.

import type { Client } from "pg";
import { FdeError, hasCode } from "../../util/errors.ts";
import type { DestinationState } from "../destination.ts";
import { decodeLabelRanges, encodeLabelRanges } from "../label-ranges.ts";
import type { StoredMarker } from "../stored-marker.ts";
import { INSUFFICIENT_PRIVILEGE } from "./table.ts";

interface MarkerTable {
  /** The qualified and quoted name. */
  readonly name: string;
  readonly exists: boolean;
  /** The quoted name of the current role. */
  readonly role: string;
}

/** Returns undefined if `table` does not exist. */
async function findMarkerTable(client: Client, table: string): Promise<MarkerTable | undefined> {
  const { rows } = await client.query<MarkerTable>(
    `SELECT relnamespace::regnamespace || '._fde_destinations' AS name, quote_ident(current_user) AS role, EXISTS (
      SELECT FROM pg_catalog.pg_class WHERE relnamespace = destination.relnamespace AND relname = '_fde_destinations') AS exists
    FROM pg_catalog.pg_class AS destination WHERE oid = to_regclass($1)`,
    [table],
  );
  return rows[0];
}

const buildCreateSql = (name: string): string =>
  `CREATE TABLE IF NOT EXISTS ${name} (destination regclass PRIMARY KEY, marker jsonb NOT NULL, partitions text[] NOT NULL)`;

/** Calls `work`. If the role lacks a privilege, throws an error with the statements that grant it. */
async function withPrivilegeAdvice<T>({ name, role }: MarkerTable, work: () => Promise<T>): Promise<T> {
  return work().catch((error) => {
    if (!hasCode(error, INSUFFICIENT_PRIVILEGE)) throw error;
    const problem = `role ${role} cannot write ${name}, which records the lake that each table belongs to`;
    const statements = `${buildCreateSql(name)}; GRANT SELECT, INSERT, DELETE ON ${name} TO ${role};`;
    throw new FdeError("data", `${problem}. As an administrator, run ${statements} and send again.`);
  });
}

export async function readTableState(client: Client, table: string): Promise<DestinationState> {
  const markerTable = await findMarkerTable(client, table);
  const { rows } = markerTable?.exists
    ? await withPrivilegeAdvice(markerTable, () =>
        client.query<{ marker: StoredMarker; partitions: string[] }>(
          `SELECT marker, partitions FROM ${markerTable.name} WHERE destination = to_regclass($1)`,
          [table],
        ),
      )
    : { rows: [] };
  return {
    markers: rows.map(({ marker }) => marker),
    ownedLabels: decodeLabelRanges(rows.flatMap(({ partitions }) => partitions)),
    isEmpty: !markerTable || (await client.query(`SELECT FROM ${table} LIMIT 1`)).rowCount === 0,
    isCopy: false,
  };
}

/** Stores `marker` in the current transaction, if `table` exists. It also deletes the markers of dropped tables. */
export async function writeMarker(client: Client, table: string, marker: StoredMarker, labels: Iterable<string>) {
  const markerTable = await findMarkerTable(client, table);
  if (!markerTable) return;
  const { name, exists } = markerTable;
  await withPrivilegeAdvice(markerTable, async () => {
    if (!exists) {
      // The writers of two tables hold different locks, and IF NOT EXISTS does not see an uncommitted table.
      await client.query("SELECT pg_advisory_xact_lock(hashtext('fde'), hashtext($1))", [name]);
      await client.query(buildCreateSql(name));
    }
    await client.query(
      `DELETE FROM ${name} WHERE destination = to_regclass($1)
      OR NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = destination)`,
      [table],
    );
    await client.query(`INSERT INTO ${name} VALUES (to_regclass($1), $2, $3)`, [
      table,
      marker,
      encodeLabelRanges(labels),
    ]);
  });
}

// Fills PostgreSQL's system catalogs from the lake's schemas. The rows are inserted directly, instead of by CREATE TABLE,
// for two reasons: a table gets the same oid in every process, and it has no file, so reading it fails.
import { quoteLiteral } from "../../../sql/quote.ts";
import { deduplicate } from "../../../util/collections.ts";
import { computeHash } from "../../../util/hash.ts";
import type { CatalogContents } from "../requests.ts";
import { toField } from "../types.ts";

/** The oids of the lake's tables and databases start here, far above those that PostgreSQL assigns. */
const FIRST_OID = 1 << 30;
/** The oid of the role that runs clients' queries. */
const CLIENT_OID = 16_000;
const SUPERUSER_OID = 10;
/** The database that PGlite connects to. */
const CURRENT_DATABASE_OID = 1;
const PUBLIC_SCHEMA_OID = 2200;
const MAX_NAME_BYTES = 63;
/** Keeps a statement well within the fixed buffer through which PGlite receives it. */
const ROWS_PER_INSERT = 2000;

/** Runs once. The `templates` keep the rows from which each table's and database's rows are derived. */
export const SETUP_SQL = `
  SET allow_system_table_mods = on;
  CREATE TABLE template ();
  CREATE TABLE information_schema._fde_templates AS SELECT
    (SELECT to_jsonb(c) FROM pg_class c WHERE oid = 'template'::regclass) AS class_row,
    (SELECT to_jsonb(a) FROM pg_attribute a WHERE attrelid = 'pg_class'::regclass AND attnum = 1) AS attribute_row,
    (SELECT to_jsonb(d) FROM pg_database d WHERE oid = ${CURRENT_DATABASE_OID}) AS database_row;
  DROP TABLE template;
  CREATE ROLE fde_client LOGIN;
  UPDATE pg_authid SET oid = ${CLIENT_OID} WHERE rolname = 'fde_client';
  UPDATE pg_authid SET rolname = 'fde_catalog' WHERE oid = ${SUPERUSER_OID};
  UPDATE pg_database SET datistemplate = false, datacl = NULL WHERE oid = ${CURRENT_DATABASE_OID};
  DELETE FROM pg_shdescription;
  -- The original would let a client become the superuser, and its effect would end with the statement.
  ALTER FUNCTION set_config RENAME TO _fde_set_config;
  REVOKE ALL ON FUNCTION _fde_set_config FROM PUBLIC;
  CREATE FUNCTION pg_catalog.set_config(text, text, boolean) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
    IF $1 = 'jit' OR ($1, $2) = ('bytea_output', 'hex') THEN RETURN $2; END IF;
    RAISE feature_not_supported USING MESSAGE = 'fde serve does not support set_config. Use SET.';
  END $$;`;

/** Derives an oid from each name, so that it does not change when other tables come and go. */
function assignOids(names: readonly string[]): Map<string, number> {
  const namesByOid = new Map<number, string>();
  for (const name of names.toSorted()) {
    let oid = FIRST_OID + (Number.parseInt(computeHash(name).slice(0, 8), 16) >>> 3);
    while (namesByOid.has(oid)) oid++;
    namesByOid.set(oid, name);
  }
  return new Map([...namesByOid].map(([oid, name]) => [name, oid]));
}

/** PostgreSQL would truncate a longer name, possibly to that of another table. */
const isValidName = (name: string): boolean => Buffer.byteLength(name) <= MAX_NAME_BYTES;

/** Builds INSERTs of one row for each of `rows`, whose properties override those of the template. */
const buildInserts = (table: string, template: string, rows: readonly object[]): string[] =>
  Array.from({ length: Math.ceil(rows.length / ROWS_PER_INSERT) }, (_, index) => {
    const json = JSON.stringify(rows.slice(index * ROWS_PER_INSERT, (index + 1) * ROWS_PER_INSERT));
    return `INSERT INTO ${table} SELECT filled.* FROM information_schema._fde_templates,
      jsonb_array_elements(${quoteLiteral(json)}) AS overrides,
      jsonb_populate_record(NULL::${table}, ${template} || overrides) AS filled`;
  });

export function buildTableStatements({ tables: allTables }: CatalogContents): string[] {
  const tables = allTables.filter(({ name }) => isValidName(name));
  const oids = assignOids(tables.map(({ name }) => name));
  const classRows = tables.map(({ name, columns }) => ({
    oid: oids.get(name),
    relfilenode: oids.get(name),
    relname: name,
    relnamespace: PUBLIC_SCHEMA_OID,
    reltype: 0,
    relnatts: columns.length,
    relacl: ["=r/fde_catalog"],
  }));
  const attributeRows = tables.flatMap(({ name, columns }) =>
    columns.map(toField).map((field, index) => ({
      attrelid: oids.get(name),
      attname: field.name,
      attnum: index + 1,
      atttypid: field.oid,
      attlen: field.size,
      atttypmod: field.modifier,
      attnotnull: false,
    })),
  );
  return [
    `DELETE FROM pg_attribute WHERE attrelid >= ${FIRST_OID}; DELETE FROM pg_class WHERE oid >= ${FIRST_OID}`,
    ...buildInserts("pg_class", "class_row", classRows),
    ...buildInserts("pg_attribute", "attribute_row", attributeRows),
    `UPDATE pg_attribute SET attbyval = typbyval, attalign = typalign, attstorage = typstorage,
      attcollation = typcollation, attndims = (typcategory = 'A')::int
    FROM pg_type WHERE pg_type.oid = atttypid AND attrelid >= ${FIRST_OID}`,
    // There is no autovacuum, and the planner needs the new row counts.
    "VACUUM ANALYZE pg_class, pg_attribute",
  ];
}

export function buildIdentityStatements({ user, database, databases }: CatalogContents): string[] {
  const otherNames = deduplicate(databases).filter((name) => name !== database && isValidName(name));
  const databaseRows = [...assignOids(otherNames)].map(([datname, oid]) => ({
    oid,
    datname,
    datistemplate: false,
    datacl: null,
  }));
  return [
    `DELETE FROM pg_database WHERE oid <> ${CURRENT_DATABASE_OID}`,
    `UPDATE pg_database SET datname = ${quoteLiteral(database)}`,
    ...buildInserts("pg_database", "database_row", databaseRows),
    `UPDATE pg_authid SET rolname = ${quoteLiteral(user)} WHERE oid = ${CLIENT_OID}`,
  ];
}

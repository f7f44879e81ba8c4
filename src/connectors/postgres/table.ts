// Creates or alters a PostgreSQL table so that it stores a table's rows exactly.
import type { Client } from "pg";
import type { Column } from "../../engine/types.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { FdeError, hasCode } from "../../util/errors.ts";
import { toPostgresType } from "./destination-values.ts";

/** The SQLSTATE of a statement that the role may not run. */
export const INSUFFICIENT_PRIVILEGE = "42501";

/**
 * The types whose input PostgreSQL silently rounds or truncates. Any other type preserves a value or raises an error.
 */
const ROUNDING_TYPES = /^(smallint|integer|bigint|numeric|real|double|money|date|time)\b|^timestamp/;

/** The lossless conversions to a rounding type, as patterns over `from>to`. */
const WIDENING_CONVERSIONS = [
  /^(smallint|integer|real)>double precision$/,
  /^date>timestamp/,
  /^(smallint|integer|bigint|numeric.*|real|double precision)>numeric$/,
];

const getScale = (type: string): number =>
  Number(/^numeric\(\d+,(\d+)\)$/.exec(type)?.[1] ?? (/^(smallint|integer|bigint)$/.test(type) ? 0 : Number.NaN));

/** Returns true if a column of `columnType` either preserves each value of `valueType` or raises an error. */
function isLossless(columnType: string, valueType: string): boolean {
  const [to = "", from = ""] = [columnType, valueType].map((type) => type.replace(/\(6\)|\[\]/g, ""));
  return (
    to === from ||
    !ROUNDING_TYPES.test(to) ||
    getScale(from) <= getScale(to) ||
    WIDENING_CONVERSIONS.some((pattern) => pattern.test(`${from}>${to}`))
  );
}

const formatColumnDefinition = ({ name, type }: Column): string => `${quoteIdentifier(name)} ${toPostgresType(type)}`;

async function createTable(client: Client, table: string, columns: readonly Column[], key: readonly string[]) {
  // Even CREATE SCHEMA IF NOT EXISTS requires the privilege to create a schema.
  const { rows: missingSchemas } = await client.query<{ name: string }>(
    `SELECT name FROM (SELECT parts[cardinality(parts) - 1] AS name FROM parse_ident($1) AS parts) AS schema
    WHERE name IS NOT NULL AND to_regnamespace(quote_ident(name)) IS NULL`,
    [table],
  );
  for (const { name } of missingSchemas) await client.query(`CREATE SCHEMA IF NOT EXISTS ${quoteIdentifier(name)}`);
  const definitions = [
    ...columns.map(formatColumnDefinition),
    ...(key.length > 0 ? [`PRIMARY KEY (${quoteIdentifiers(key)})`] : []),
  ];
  await client.query(`CREATE TABLE ${table} (${definitions.join(", ")})`);
  const periodColumns = columns.filter(({ name }) => name === "ds" || name === "hour").map(({ name }) => name);
  if (periodColumns.length > 0) await client.query(`CREATE INDEX ON ${table} (${quoteIdentifiers(periodColumns)})`);
}

export const hasTable = async (client: Client, table: string): Promise<boolean> =>
  (await client.query("SELECT WHERE to_regclass($1) IS NOT NULL", [table])).rowCount === 1;

/**
 * Selects the type of each of the columns `$2`, in order: `declared` as in the table, and `type` with every domain
 * replaced by its base type. Each step of the recursion resolves a domain, or the element type of an array of domains.
 */
const COLUMN_TYPES_SQL = `WITH RECURSIVE resolved (ordinal, depth, type_id, modifier, suffix, declared) AS (
    SELECT ordinal, 0, atttypid, atttypmod, '', format_type(atttypid, atttypmod)
    FROM unnest($2::name[]) WITH ORDINALITY AS expected (name, ordinal)
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = to_regclass($1) AND attname = name
    UNION ALL
    SELECT ordinal, depth + 1, domain.typbasetype, domain.typtypmod,
      CASE WHEN domain.oid = type_id THEN suffix ELSE '[]' END, declared
    FROM resolved JOIN pg_catalog.pg_type AS domain ON domain.typtype = 'd' AND type_id IN (domain.oid, domain.typarray))
  SELECT DISTINCT ON (ordinal) format_type(type_id, modifier) || suffix AS type, declared
  FROM resolved ORDER BY ordinal, depth DESC`;

/** Creates the table, or adds the columns that it lacks and widens those that would round. */
export async function prepareTable(client: Client, table: string, columns: readonly Column[], key: readonly string[]) {
  if (!(await hasTable(client, table))) return createTable(client, table, columns, key);
  const { rows } = await client.query<{ type: string | null; declared: string }>(COLUMN_TYPES_SQL, [
    table,
    columns.map(({ name }) => name),
  ]);
  const alterations = columns.flatMap((column, index) => {
    const [actualType, expectedType] = [rows[index]?.type, toPostgresType(column.type)];
    if (!actualType) return [`ADD ${formatColumnDefinition(column)}`];
    if (isLossless(actualType, expectedType)) return [];
    const alteration = `ALTER ${quoteIdentifier(column.name)} TYPE ${expectedType}`;
    const declaredType = rows[index]?.declared;
    // Widening would replace a domain, and so remove its constraints.
    const isDomain = declaredType !== actualType;
    if (!isDomain && ROUNDING_TYPES.test(expectedType) && isLossless(expectedType, actualType)) return [alteration];
    const typeName = isDomain ? `${declaredType}, a domain over ${actualType}` : actualType;
    const problem = `its column "${column.name}" is ${typeName}, which cannot hold every ${expectedType} exactly`;
    throw new FdeError("data", `${problem}. Run ALTER TABLE ${table} ${alteration}; or cast it in a model.`);
  });
  if (alterations.length > 0) await client.query(`ALTER TABLE ${table} ${alterations.join(", ")}`);
}

/**
 * Gives a replica identity to a table that is published for logical replication and has none, because PostgreSQL
 * rejects every DELETE and UPDATE on such a table. The partitions of a partitioned table each need their own.
 */
export async function ensureReplicaIdentity(client: Client, table: string): Promise<void> {
  const { rows } = await client.query<{ name: string }>(
    `WITH tree AS (SELECT to_regclass($1) AS relid UNION SELECT relid FROM pg_partition_tree(to_regclass($1)))
    SELECT relid::text AS name FROM tree JOIN pg_catalog.pg_class ON oid = relid
    WHERE relkind = 'r' AND relreplident = 'd'
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = relid AND indisprimary)
      AND EXISTS (
        SELECT FROM pg_catalog.pg_publication_tables JOIN pg_catalog.pg_publication USING (pubname)
        WHERE (pubdelete OR pubupdate) AND (schemaname, tablename) IN (
          SELECT nspname, relname FROM tree JOIN pg_catalog.pg_class AS member ON member.oid = tree.relid
          JOIN pg_catalog.pg_namespace AS schema ON schema.oid = member.relnamespace))`,
    [table],
  );
  for (const { name } of rows) {
    const statement = `ALTER TABLE ${name} REPLICA IDENTITY FULL`;
    await client.query(statement).catch((error) => {
      const problem = "the table is in a publication and has no replica identity, so its rows cannot be replaced";
      throw hasCode(error, INSUFFICIENT_PRIVILEGE)
        ? new FdeError("data", `${problem}. As its owner, run ${statement}; and send again.`)
        : error;
    });
  }
}

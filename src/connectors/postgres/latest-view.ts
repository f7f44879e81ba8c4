// Maintains `<table>_latest` in PostgreSQL. The view passes the newest label, which is in the table's marker, to a
// function that reads the table. PostgreSQL records no dependency for a function's body, so the view blocks neither
// ALTER TABLE nor DROP TABLE. The function has its caller's privileges, so grants and row security on the table apply.

import type { Client } from "pg";
import { getLatestName, parseLatestName } from "../../query/views.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { Grain } from "../../time/period.ts";
import { hashJson } from "../../util/hash.ts";

const FUNCTION_PREFIX = "_fde_latest_";
const MAX_IDENTIFIER_BYTES = 63;

/** Conditions on the label `$1` of the newest partition. */
const LABEL_CONDITIONS: Readonly<Record<Grain, string>> = {
  all: "$1 IS NOT NULL",
  month: "target.ds = left($1, 10)::date",
  day: "target.ds = left($1, 10)::date",
  hour: "target.ds = left($1, 10)::date AND target.hour = nullif(substr($1, 12), '')::integer",
};

/** Selects the body of fde's function that the view `$1` calls. A relation that calls none belongs to the user. */
const FUNCTION_BODY_SQL = `SELECT prosrc AS body FROM pg_catalog.pg_rewrite AS rule
  JOIN pg_catalog.pg_depend ON classid = 'pg_catalog.pg_rewrite'::regclass AND objid = rule.oid
  JOIN pg_catalog.pg_proc AS routine ON refclassid = 'pg_catalog.pg_proc'::regclass AND refobjid = routine.oid
  WHERE ev_class = to_regclass($1) AND left(proname, ${FUNCTION_PREFIX.length}) = '${FUNCTION_PREFIX}'`;

const findFunctionBody = async (client: Client, view: string): Promise<string | undefined> =>
  (await client.query<{ body: string }>(FUNCTION_BODY_SQL, [view])).rows[0]?.body;

/** Runs `statements`. If the server rejects one, as it does for a role without the privilege, undoes them and returns false. */
async function tryStatements(client: Client, ...statements: string[]): Promise<boolean> {
  // A long query on the view must not delay the rows. The next batch tries again.
  const begin = "SAVEPOINT latest_view; SET LOCAL lock_timeout = '5s'";
  try {
    await client.query([begin, ...statements].join(";\n"));
    return true;
  } catch (error) {
    if (!(error instanceof Error && "severity" in error)) throw error;
    await client.query("ROLLBACK TO SAVEPOINT latest_view");
    return false;
  }
}

/** Drops fde's view if it has the name of the destination `table`, which takes precedence. */
export async function dropCollidingView(client: Client, table: string): Promise<void> {
  if (parseLatestName(table.slice(0, -1)) && (await findFunctionBody(client, table)))
    await client.query(`DROP VIEW ${table}`);
}

interface TableDescription {
  /** Quoted. */
  readonly schema: string;
  readonly name: string;
  /** Each is a quoted name and a type. */
  readonly columns: readonly (readonly [string, string])[];
}

/**
 * Creates or updates the view of `table`, as the last step of a transaction. It does nothing if another object has the
 * view's name, or if the role lacks a privilege.
 */
export async function ensureLatestView(client: Client, table: string, grain: Grain): Promise<void> {
  const { rows } = await client.query<TableDescription>(
    `SELECT relnamespace::regnamespace::text AS schema, relname AS name, (
      SELECT json_agg(ARRAY[quote_ident(attname), format_type(atttypid, atttypmod)] ORDER BY attnum)
      FROM pg_catalog.pg_attribute WHERE attrelid = target.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_catalog.pg_class AS target WHERE oid = to_regclass($1)`,
    [table],
  );
  if (!rows[0] || Buffer.byteLength(getLatestName(rows[0].name)) > MAX_IDENTIFIER_BYTES) return;
  const { schema, name, columns } = rows[0];
  const qualifyName = (identifier: string): string => `${schema}.${quoteIdentifier(identifier)}`;
  const [view, routine] = [qualifyName(getLatestName(name)), qualifyName(FUNCTION_PREFIX + hashJson([name]))];
  // RETURN QUERY fails if a column no longer has the view's type, so an outdated view never rounds a value.
  const body = `BEGIN /* ${hashJson(columns)} */ RETURN QUERY SELECT ${columns.map(([column]) => `target.${column}`)}
    FROM ${qualifyName(name)} AS target WHERE ${LABEL_CONDITIONS[grain]}; END`;
  const currentBody = await findFunctionBody(client, view);
  if (currentBody === body) return;

  const viewDefinition = `VIEW ${view} AS SELECT * FROM ${routine}((
    SELECT marker ->> 'latest' FROM ${schema}._fde_destinations
    WHERE destination = to_regclass(${quoteLiteral(qualifyName(name))})
  )) AS latest (${columns.map((column) => column.join(" ")).join(", ")})`;
  const createFunction = `CREATE OR REPLACE FUNCTION ${routine}(text) RETURNS SETOF record LANGUAGE plpgsql STABLE
    AS ${quoteLiteral(body)}; GRANT EXECUTE ON FUNCTION ${routine}(text) TO PUBLIC`;
  const createView = `CREATE ${viewDefinition}; GRANT SELECT ON ${view} TO PUBLIC`;
  if (currentBody === undefined) await tryStatements(client, createFunction, createView);
  // Replacing keeps the views that depend on this one, but can only append columns.
  else if (!(await tryStatements(client, createFunction, `CREATE OR REPLACE ${viewDefinition}`)))
    await tryStatements(client, createFunction, `DROP VIEW ${view}`, createView);
}

// Maps PostgreSQL's text output to Parquet types. Other types stay text, which the reader converts exactly or rejects.
import type { Client } from "pg";
import { quoteIdentifier } from "../../sql/quote.ts";

const NATIVE_TYPES: Readonly<Record<string, string>> = {
  bool: "BOOLEAN",
  int2: "SMALLINT",
  int4: "INTEGER",
  int8: "BIGINT",
  float4: "FLOAT",
  float8: "DOUBLE",
};

const buildUnhexSql = (hex: string): string => `unhex(substr(${hex}, 3))`;

/** Casts `text` to a date or timestamp `type`. DuckDB writes the era as `(BC)`, and would ignore PostgreSQL's `BC`. */
const buildTimeCastSql = (text: string, type: string): string =>
  String.raw`(CASE WHEN suffix(${text}, 'C') THEN regexp_replace(${text}, '^(\S+)(.*) BC$', '\1 (BC)\2') ELSE ${text} END)::${type}`;

const PARSERS: Readonly<Record<string, (text: string) => string>> = {
  date: (text) => buildTimeCastSql(text, "DATE"),
  timestamp: (text) => buildTimeCastSql(text, "TIMESTAMP"),
  // It is printed in UTC, so this needs no time zone arithmetic. An infinity has no epoch.
  timestamptz: (text) =>
    `coalesce(make_timestamptz(epoch_us(${buildTimeCastSql(text, "TIMESTAMP")})), ${text}::TIMESTAMPTZ)`,
  bytea: buildUnhexSql,
  _bytea: (text) => `list_transform(${text}::JSON::VARCHAR[], lambda hex: ${buildUnhexSql("hex")})`,
};

/** Without a cast, `money` would be printed in the server's locale. */
const CASTS: Readonly<Record<string, string>> = { money: "::numeric", _money: "::numeric[]" };

/** Returns the DECIMAL type, if any, that can store every value but NaN of the `numeric(p, s)` with `modifier`. */
function getDecimalType(modifier: number): string | undefined {
  const [precision, scale] = [(modifier - 4) >> 16, (modifier - 4) & 0xffff];
  return modifier > 4 && precision <= 38 && scale <= precision ? `DECIMAL(${precision},${scale})` : undefined;
}

/**
 * Returns for each column the expression to select, the type to read it as, a faster type to try first, and the SQL to
 * store.
 */
export async function describeColumns(client: Client, relation: string) {
  const { fields } = await client.query(`SELECT * FROM ${relation} LIMIT 0`);
  const { rows } = await client.query<{ type: string; is_nested: boolean }>(
    `SELECT typname AS type, typcategory IN ('A', 'C') OR typname = 'record' AS is_nested
    FROM unnest($1::oid[]) WITH ORDINALITY AS field (id, ordinal) JOIN pg_catalog.pg_type ON oid = id ORDER BY ordinal`,
    [fields.map(({ dataTypeID }) => dataTypeID)],
  );
  return fields.map(({ name, dataTypeModifier }, index) => {
    const { type = "", is_nested: isNested } = rows[index] ?? {};
    const value = quoteIdentifier(name) + (CASTS[type] ?? "");
    return {
      sent: isNested ? `to_json(${value})` : value,
      read: NATIVE_TYPES[type] ?? "VARCHAR",
      quickly: type === "numeric" ? getDecimalType(dataTypeModifier) : undefined,
      stored: `${PARSERS[type]?.(`source.c${index}`) ?? `source.c${index}`} AS ${quoteIdentifier(name)}`,
    };
  });
}

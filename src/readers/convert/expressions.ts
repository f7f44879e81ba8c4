// Small pieces of SQL that the conversions share.
import { quoteLiteral } from "../../sql/quote.ts";

/** Binds `value` to `name` within `body`, computing it once. `body` must use no outer value of the same name. */
export const buildLetSql = (value: string, name: string, body: string): string =>
  `list_transform([${value}], lambda ${name}: ${body})[1]`;

export const buildMatchSql = (sql: string, pattern: string): string =>
  `regexp_full_match(${sql}, ${quoteLiteral(pattern)})`;

export const buildReplaceSql = (sql: string, pattern: string, replacement: string): string =>
  `regexp_replace(${sql}, ${quoteLiteral(pattern)}, ${quoteLiteral(replacement)}, 'g')`;

export const buildTrimSql = (sql: string): string => `trim(${sql})`;

/** Tests for a digit, so that a column full of "NA" skips the expensive parsing of rare formats. */
export const buildHasDigitSql = (sql: string): string => `regexp_matches(${sql}, '[0-9]')`;

export const buildTryCastSql = (sql: string, type: string): string => `TRY_CAST(${sql} AS ${type})`;

/** Tests whether `sql` is in `texts`. DuckDB plans IN or list_contains as an unprunable join that runs for every row. */
export const buildMembershipSql = (sql: string, texts: readonly string[]): string =>
  `(list_position([${texts.map(quoteLiteral).join(", ")}], ${sql}) IS NOT NULL)`;

/** Builds a CASE. DuckDB evaluates no branch after the first match, so put cheap and common conditions first. */
export const buildCaseSql = (branches: readonly (readonly [string, string])[], otherwise = "NULL"): string =>
  `CASE ${branches.map(([when, then]) => `WHEN ${when} THEN ${then}`).join(" ")} ELSE ${otherwise} END`;

export const buildWhenSql = (condition: string, value: string): string => buildCaseSql([[condition, value]]);

// An erased version of a row must still supersede its older versions, which other deliveries may have. An erasure
// therefore records the identity and order of each row whose newest version in a file it removes.

import { expandOrder } from "../../compiler/sources/instants.ts";
import type { ErasedValue, PeriodTombstone } from "../../lake/ledger.ts";
import { decodeTombstone } from "../../lake/ledger-codec.ts";
import type { StoredTombstone } from "../../lake/stored-ledger.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import type { InspectedFile } from "../../readers/layout.ts";
import { normalizeFieldName } from "../../readers/match.ts";
import { FILE_INDEX, RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { buildIdentitySql, getIdentityKey, listPrimaryKeyQueries, type RowIdentity } from "../load/identity-hash.ts";
import type { RedactionContext } from "./find.ts";
import { isErasedColumn, isErasedSql } from "./matcher.ts";
import { buildOrderTextsSql } from "./tombstones.ts";

/** How a table identifies and orders the versions of a row. */
export interface RowVersioning {
  readonly spec: FileSpec;
  readonly rowIdentity: RowIdentity;
  readonly key: readonly string[];
  readonly order: readonly string[];
  /** The `WHEN` clauses that give the error of a row that violates the table's rules. */
  readonly validationCases: readonly string[];
}

/** Selects the valid versions in `file`, with their `identity`. */
async function buildVersionsSql({ reader }: RedactionContext, file: InspectedFile, versioning: RowVersioning) {
  const { spec, rowIdentity, key, validationCases } = versioning;
  const rowsSql = await reader.select([file], spec, true);
  const [primaryKeysSql] = listPrimaryKeyQueries([{ ...file, rowIdentity }]);
  if (primaryKeysSql)
    return `SELECT *, __primary_key AS __identity FROM (${rowsSql}) JOIN (${primaryKeysSql}) USING (${FILE_INDEX}, ${RECORD_NUMBER})`;
  return `SELECT *, ${buildIdentitySql(`(${rowIdentity.scope})`, key)} AS __identity FROM (${rowsSql})
    WHERE CASE WHEN ${ROW_ERROR} IS NOT NULL THEN ${ROW_ERROR} ${validationCases.join(" ")} END IS NULL`;
}

/** Returns a tombstone for each row whose newest version in `original` is not its newest in `redacted`. */
export async function findRowTombstones(
  context: RedactionContext,
  original: InspectedFile,
  redacted: InspectedFile,
  versioning: RowVersioning,
  erased: readonly ErasedValue[],
): Promise<PeriodTombstone[]> {
  const { spec, rowIdentity, key } = versioning;
  const primaryKey = rowIdentity.primaryKey.map(normalizeFieldName);
  const identityColumns = spec.columns.filter(({ name, fields }) =>
    primaryKey.length > 0 ? fields.some((field) => primaryKey.includes(normalizeFieldName(field))) : key.includes(name),
  );
  const order = primaryKey.length > 0 ? [] : versioning.order;
  const newestFirst = [...expandOrder(order, spec.columns).map(quoteIdentifier), RECORD_NUMBER].map(
    (sql) => `${sql} DESC NULLS LAST`,
  );
  const buildNewestSql = async (file: InspectedFile): Promise<string> =>
    `SELECT *, hash(${quoteIdentifiers(spec.columns.map(({ name }) => name))}) AS __content
    FROM (${await buildVersionsSql(context, file, versioning)})
    QUALIFY row_number() OVER (PARTITION BY __identity ORDER BY ${newestFirst}) = 1`;
  const remainingSql =
    redacted.layout.format === "empty"
      ? ""
      : `ANTI JOIN (${await buildNewestSql(redacted)}) USING (__identity, __content)`;
  // An identity with an erased value has no version left, and its hash is not salted.
  const erasedColumns = identityColumns.filter(({ name }) => isErasedColumn(erased, name));
  const stored = await context.engine.queryRows<StoredTombstone>(
    `SELECT ${quoteLiteral(getIdentityKey(versioning, rowIdentity))} AS "by", '' AS period, __identity::VARCHAR AS identity,
      ${buildOrderTextsSql(order, spec, erased)}
    FROM (FROM (${await buildNewestSql(original)}) ${remainingSql}) WHERE NOT ${isErasedSql(erasedColumns, erased)} ORDER BY __identity`,
  );
  return stored.map(decodeTombstone);
}

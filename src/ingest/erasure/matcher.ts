// Matches erased values, of which only salted hashes are stored.

import type { Engine } from "../../engine/engine.ts";
import type { Column } from "../../engine/types.ts";
import { isSameName } from "../../graph/columns.ts";
import type { ErasedValue, Erasure } from "../../lake/ledger.ts";
import { buildConversionSql } from "../../readers/convert/convert.ts";
import { ALL_DATE_ORDERS } from "../../readers/convert/infer-locale.ts";
import { normalizeFieldName } from "../../readers/match.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { computeHash } from "../../util/hash.ts";

export const isNamed =
  (expectedName: string) =>
  ({ name }: Pick<Column, "name">): boolean =>
    isSameName(name, expectedName);

/** Returns true if a value has been erased from the column `name`. */
export const isErasedColumn = (erased: readonly ErasedValue[], name: string): boolean =>
  erased.some(({ column }) => isSameName(column, name));

/** Returns the text form of `value` in each of `types` that can represent it. */
export async function formatAsTypes(engine: Engine, value: string, types: readonly string[], timezone: string) {
  const rules = { formats: [], timezone, mark: ".", orders: ALL_DATE_ORDERS, nulls: [] } as const;
  const textsByType: [type: string, text: string][] = [];
  for (const type of deduplicate(types)) {
    const conversionSql = buildConversionSql({ sql: "given", type: "VARCHAR" }, type, rules);
    const [row] = await engine.queryRows<{ text: string | null }>(
      `SELECT trim((${conversionSql})::${type}::VARCHAR) AS text FROM (SELECT ${quoteLiteral(value)} AS given)`,
    );
    if (row?.text) textsByType.push([type, row.text]);
  }
  return textsByType;
}

const FRACTIONAL_TYPE = /^(FLOAT|DOUBLE|DECIMAL\(.*\))$/;

/** Returns a condition for rows with an erased value. A type with no recorded hash is compared with all the hashes. */
export function isErasedSql(columns: readonly Column[], erased: readonly ErasedValue[]): string {
  const conditions = columns.flatMap((column) => {
    const columnValues = erased.filter((value) => isSameName(value.column, column.name));
    return [...groupBy(columnValues, ({ salt }) => salt)].map(([salt, saltedValues]) => {
      const erasedHashes = saltedValues.flatMap(({ hashes }) => hashes[column.type] ?? Object.values(hashes));
      const textSql = `trim(${quoteIdentifier(column.name)}::VARCHAR)`;
      // A value that was erased as the integer 42 prints as 42.0 after the column's type has changed.
      const textsSql = FRACTIONAL_TYPE.test(column.type)
        ? [textSql, `regexp_replace(${textSql}, '\\.0+$', '')`]
        : [textSql];
      const hashListSql = erasedHashes.map(quoteLiteral).join(", ");
      return textsSql
        .map((sql) => `left(sha256(${quoteLiteral(salt)} || ${sql}), 32) IN (${hashListSql})`)
        .join(" OR ");
    });
  });
  return `coalesce(${[...conditions, "false"].join(" OR ")}, false)`;
}

const SEPARATORS = [/[,;|\t\r\n"]/, /[,;|\t\r\n"':{}[\]]/, /[^\p{L}\p{N}@.+_-]/u];

/** Lists the normalized names of the erased column and of its source fields. */
export function listErasedFields({ column, sources = [] }: Erasure): string[] {
  const fields = sources.flatMap((source) => source.columns.find(isNamed(source.column))?.fields ?? []);
  return deduplicate([column, ...fields].map(normalizeFieldName));
}

/** Returns a predicate for whether a whole text is an erased value. */
export function createValueMatcher(erased: readonly ErasedValue[]): (text: string) => boolean {
  const salts = deduplicate(erased.map(({ salt }) => salt));
  const erasedHashes = new Set(erased.flatMap(({ hashes }) => Object.values(hashes)));
  const isErased = (word: string): boolean => salts.some((salt) => erasedHashes.has(computeHash(salt + word)));
  return (text) => isErased(text) || (/^0+\d+$/.test(text) && isErased(String(BigInt(text))));
}

/** Lists the distinct parts of `text` between separators. */
export const splitWords = (text: string): string[] =>
  deduplicate(SEPARATORS.flatMap((separator) => text.split(separator).map((word) => word.trim())));

/** Returns a predicate for unparsable text: whether an erased value occurs in it between separators. */
export function createTextMatcher(erased: readonly ErasedValue[]): (text: string) => boolean {
  const isErased = createValueMatcher(erased);
  return (text) => splitWords(text).some(isErased);
}

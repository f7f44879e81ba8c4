// Decides whether a query runs over the lake, in DuckDB, or over the catalog, in an embedded PostgreSQL.
// Each of the two rejects a query that reads the other's tables, so a wrong decision gives an error and no rows.
import { getIdentifier, type Token } from "../../sql/tokenizer.ts";

export interface Query {
  readonly sql: string;
  /** Every identifier, in lower case. */
  readonly words: ReadonlySet<string>;
  /** The catalog-like names that directly follow FROM or JOIN. */
  readonly catalogRelations: readonly string[];
}

const CATALOG_RELATION = /^(pg_|information_schema$)/;
const CATALOG_FUNCTION =
  /^(version|user|session_user|current_(user|role|database|catalog|schemas?|setting)|set_config|(to_)?reg(class|type|proc|namespace|role)|(quote|parse)_ident|format_type|(sh)?obj_description|col_description|has_\w+_privilege|inet_(client|server)_\w+|txid_\w+)$/;

export function parseQueryText(sql: string, tokens: readonly Token[]): Query {
  const names = tokens.filter(({ text }) => text !== "(").map((token) => getIdentifier(token) ?? "");
  const catalogRelations = names.filter(
    (name, index) => CATALOG_RELATION.test(name) && /^(from|join)$/.test(names[index - 1] ?? ""),
  );
  return { sql, words: new Set(names.filter(Boolean)), catalogRelations };
}

export function isCatalogQuery({ words, catalogRelations }: Query, viewNames: readonly string[]): boolean {
  if (catalogRelations.some((name) => !viewNames.includes(name))) return true;
  const mayReadTable = words.has("from") || !words.has("select");
  if (mayReadTable && viewNames.some((name) => words.has(name))) return false;
  return [...words].some((word) => CATALOG_RELATION.test(word) || CATALOG_FUNCTION.test(word));
}

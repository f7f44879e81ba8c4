import type { Column } from "../engine/types.ts";
import { type Token, tokenize } from "../sql/tokenizer.ts";
import { hashJson } from "../util/hash.ts";

/** Words whose case a formatter may change. Changing this list would make existing partitions outdated. */
const KEYWORDS = new Set(
  `all and anti any as asc at between by case cast cross cube current desc distinct else end escape except exclude
  exists extract false filter first following for from full group grouping groups having ignore ilike in inner
  intersect interval is join lambda last lateral left like limit materialized natural not null nulls offset on or order
  outer over partition pivot preceding qualify range recursive rename replace right rollup row rows select semi sets
  similar then to true try_cast unbounded union unpivot using values when where window with within zone bigint blob
  bool boolean date decimal double float hugeint int integer json numeric real smallint text time timestamp timestamptz
  tinyint uuid varchar second seconds minute minutes hour hours day days week weeks month months year years`.split(
    /\s+/,
  ),
);

/** Returns the tokens of `sql` without comments or whitespace. `renameToken` may return a replacement for a token. */
export function canonicalizeSql(
  sql: string,
  renameToken?: (token: Token, next?: Token) => string | undefined,
): string[] {
  return tokenize(sql).map((token, index, tokens) => {
    const [lowerText, previous, next] = [token.text.toLowerCase(), tokens[index - 1], tokens[index + 1]];
    // A JSON field or a struct key keeps its case even if it is also a keyword.
    const isField = previous?.text === "." || next?.text === ":" || next?.text === ":=";
    const isCaseInsensitive = token.kind === "word" && (next?.text === "(" || (KEYWORDS.has(lowerText) && !isField));
    return renameToken?.(token, next) ?? (isCaseInsensitive ? lowerText : token.text);
  });
}

export const computeSchemaHash = (...parts: readonly (readonly Column[] | string)[]): string =>
  hashJson(parts.map((part) => (typeof part === "string" ? part : part.map(({ name, type }) => [name, type]))));

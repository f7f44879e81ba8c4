// Parses DuckDB's type names.

import { type Column, getDigitCounts } from "../../engine/types.ts";
import { splitList } from "../../sql/tokenizer.ts";

const KIND_PATTERNS = {
  list: /\]$/,
  struct: /^STRUCT\(/,
  map: /^MAP\(/,
  text: /^VARCHAR$/,
  json: /^JSON$/,
  blob: /^BLOB$/,
  boolean: /^BOOLEAN$/,
  integer: /^U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)$/,
  decimal: /^DECIMAL/,
  float: /^(FLOAT|DOUBLE)$/,
  moment: /^(DATE|TIMESTAMP)/,
  time: /^TIME$/,
  other: /^/,
};
export type TypeKind = keyof typeof KIND_PATTERNS;

export const getTypeKind = (type: string): TypeKind =>
  (Object.keys(KIND_PATTERNS) as TypeKind[]).find((kind) => KIND_PATTERNS[kind].test(type)) ?? "other";

export const isNumber = (type: string): boolean => ["integer", "decimal", "float"].includes(getTypeKind(type));

export const getDecimalScale = (type: string): number => getDigitCounts(type)?.fraction ?? 0;

export const getElementType = (list: string): string => list.slice(0, list.lastIndexOf("["));

/** Splits the text inside the outer parentheses of `type` at its top-level commas. */
export const splitTypeArguments = (type: string): string[] =>
  splitList(type.slice(type.indexOf("(") + 1, type.lastIndexOf(")"))).map((part) => part.trim());

export const getStructFields = (struct: string): Column[] =>
  splitTypeArguments(struct).map((member) => {
    const [, quoted, unquoted = "", type = ""] = /^(?:"((?:[^"]|"")*)"|(\S+)) (.*)$/s.exec(member) ?? [];
    return { name: quoted?.replaceAll('""', '"') ?? unquoted, type };
  });

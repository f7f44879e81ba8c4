// Parses and formats the type names that `toStoredColumns` produces, without DuckDB.

import { quoteIdentifier } from "../sql/quote.ts";
import { assertDefined } from "../util/errors.ts";
import type { Column } from "./types.ts";

/** A primitive type is its name. A list has the field `element`, and a map the fields `key` and `value`. */
export type Type = string | NestedType;

export interface NestedType {
  readonly kind: "list" | "map" | "struct";
  readonly fields: readonly Field[];
}

export interface Field {
  readonly name: string;
  readonly type: Type;
  /** The Parquet field id, if it is not `computeFieldId` of the field's path. */
  readonly id?: number | undefined;
}

const TOKEN = /"(?:[^"]|"")*"|(?:STRUCT|MAP)\(|DECIMAL\(\d+,\d+\)|[A-Z][A-Z_ ]*|\[]|\)/g;

function parseType(typeName: string): Type {
  const tokens: string[] = typeName.match(TOKEN) ?? [];
  const readToken = (): string => assertDefined(tokens.shift(), "next token of a type name");
  const consumeToken = (token: string): boolean => tokens[0] === token && Boolean(readToken());
  const readNestedType = (kind: NestedType["kind"], getFieldName: (index: number) => string): NestedType => {
    const fields: Field[] = [];
    while (!consumeToken(")")) fields.push({ name: getFieldName(fields.length), type: readType() });
    return { kind, fields };
  };
  const readType = (): Type => {
    let type: Type = readToken();
    if (type === "MAP(") type = readNestedType("map", (index) => (index === 0 ? "key" : "value"));
    if (type === "STRUCT(") type = readNestedType("struct", () => readToken().slice(1, -1).replaceAll('""', '"'));
    while (consumeToken("[]")) type = { kind: "list", fields: [{ name: "element", type }] };
    return type;
  };
  return readType();
}

export function formatType(type: Type): string {
  if (typeof type === "string") return type;
  const parts = type.fields.map(
    (field) => (type.kind === "struct" ? `${quoteIdentifier(field.name)} ` : "") + formatType(field.type),
  );
  return type.kind === "list" ? `${parts[0]}[]` : `${type.kind.toUpperCase()}(${parts.join(", ")})`;
}

export const parseFields = (columns: readonly Column[]): Field[] =>
  columns.map(({ name, type }) => ({ name, type: parseType(type) }));

/** Returns `fields` and all their nested fields, each named by its dotted path. */
export const flattenFields = (fields: readonly Field[], pathPrefix = ""): Field[] =>
  fields.flatMap(({ name, type, id }) => [
    { name: pathPrefix + name, type, id },
    ...(typeof type === "string" ? [] : flattenFields(type.fields, `${pathPrefix}${name}.`)),
  ]);

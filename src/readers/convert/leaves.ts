// Transforms the scalar leaves of nested types and values.
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { SqlValue } from "../layout.ts";
import { buildWhenSql } from "./expressions.ts";
import { getElementType, getStructFields, getTypeKind, splitTypeArguments } from "./types.ts";

/**
 * Calls `mapLeaf` for each scalar in `value`, in schema order, and rebuilds the value and its type from the results.
 * A leaf for which it returns undefined is unchanged. If all are, the result is `value` itself.
 */
export function mapLeaves(value: SqlValue, mapLeaf: (leaf: SqlValue) => SqlValue | undefined): SqlValue {
  const { sql, type } = value;
  const kind = getTypeKind(type);
  if (kind === "list") {
    const element = { sql: "_leaf", type: getElementType(type) };
    const mapped = mapLeaves(element, mapLeaf);
    if (mapped === element) return value;
    return { sql: `list_transform(${sql}, lambda _leaf: ${mapped.sql})`, type: `${mapped.type}[]` };
  }
  if (kind === "map") {
    const [keyType, valueType] = splitTypeArguments(type);
    const entries = { sql: `map_entries(${sql})`, type: `STRUCT("key" ${keyType}, "value" ${valueType})[]` };
    const mapped = mapLeaves(entries, mapLeaf);
    if (mapped === entries) return value;
    const types = getStructFields(getElementType(mapped.type)).map((member) => member.type);
    return { sql: `map_from_entries(${mapped.sql})`, type: `MAP(${types.join(", ")})` };
  }
  if (kind !== "struct") return mapLeaf(value) ?? value;
  const members = getStructFields(type).map((field) => {
    const member = { sql: `struct_extract(${sql}, ${quoteLiteral(field.name)})`, type: field.type };
    return { name: quoteIdentifier(field.name), member, mapped: mapLeaves(member, mapLeaf) };
  });
  if (members.every(({ member, mapped }) => mapped === member)) return value;
  const assignments = members.map(({ name, mapped }) => `${name} := ${mapped.sql}`);
  return {
    sql: buildWhenSql(`${sql} IS NOT NULL`, `struct_pack(${assignments.join(", ")})`),
    type: `STRUCT(${members.map(({ name, mapped }) => `${name} ${mapped.type}`).join(", ")})`,
  };
}

export function listLeafTypes(type: string): string[] {
  const leafTypes: string[] = [];
  mapLeaves({ sql: "NULL", type }, (leaf) => void leafTypes.push(leaf.type));
  return leafTypes;
}

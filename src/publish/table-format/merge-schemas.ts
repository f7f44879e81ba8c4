// Outdated partitions keep their old columns, but a published table has one schema.

import type { TableFormat } from "../../definition/table-formats/registry.ts";
import type { Field, Type } from "../../engine/type-tree.ts";
import { getDigitCounts } from "../../engine/types.ts";
import { isSameName } from "../../graph/columns.ts";
import { getStorageType, SIGNED_EQUIVALENTS } from "../../graph/table-format-types.ts";
import type { Format } from "./table-format.ts";

const TIME_TYPES = ["DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"];

/** Returns a primitive type that holds the values of both `a` and `b`. Falls back to VARCHAR. */
function widenPrimitiveType(a: string, b: string): string {
  if (a === b) return a;
  if (SIGNED_EQUIVALENTS[a] ?? SIGNED_EQUIVALENTS[b])
    return widenPrimitiveType(SIGNED_EQUIVALENTS[a] ?? a, SIGNED_EQUIVALENTS[b] ?? b);
  const [digitsA, digitsB] = [getDigitCounts(a), getDigitCounts(b)];
  if (digitsA && digitsB) {
    if (!`${a}${b}`.includes("DECIMAL")) return digitsA.whole > digitsB.whole ? a : b;
    const fraction = Math.max(digitsA.fraction, digitsB.fraction);
    return `DECIMAL(${Math.min(38, Math.max(digitsA.whole, digitsB.whole) + fraction)},${fraction})`;
  }
  if ([a, b].every((type) => getDigitCounts(type) ?? /^(FLOAT|DOUBLE)$/.test(type))) return "DOUBLE";
  const timeTypes = TIME_TYPES.filter((type) => type === a || type === b);
  return timeTypes[1] ?? "VARCHAR";
}

export const findFieldByName = (fields: readonly Field[], name: string): Field | undefined =>
  fields.find((field) => isSameName(field.name, name));

function widenType(a: Type, b: Type): Type {
  if (typeof a === "string" || typeof b === "string")
    return typeof a === "string" && typeof b === "string" ? widenPrimitiveType(a, b) : "VARCHAR";
  // DuckDB casts a struct only to one with which it shares a field.
  const isCastable = a.kind === b.kind && a.fields.some(({ name }) => findFieldByName(b.fields, name));
  return isCastable ? { kind: a.kind, fields: mergeSchemas([a.fields, b.fields]) } : "VARCHAR";
}

/**
 * Returns every field of `layouts`, in a type that holds all its values. The first layout sets the order and the case.
 */
export function mergeSchemas(layouts: readonly (readonly Field[])[]): Field[] {
  const merged = new Map<string, Field>();
  for (const field of layouts.flat()) {
    const { name, type } = merged.get(field.name.toLowerCase()) ?? field;
    merged.set(name.toLowerCase(), { name, type: widenType(type, field.type) });
  }
  return [...merged.values()];
}

/** Parquet annotates JSON as such, but both formats require a string's annotation, and Polars fails without it. */
const toAnnotatedType = (type: string): string => (type === "JSON" ? "VARCHAR" : type);

/** `check` rejects a type that `format` lacks, but partitions that were built earlier may have one. */
export const toStorageFields = (format: TableFormat, fields: readonly Field[]): Field[] =>
  fields.map(({ name, type }) => ({
    name,
    type:
      typeof type === "string"
        ? getStorageType(format, toAnnotatedType(type))
        : { ...type, fields: toStorageFields(format, type.fields) },
  }));

/** Returns true if `stored` and `expected` are primitive types, and `format` reads the first as the second. */
export function canReadPrimitive(format: Format, stored: Type, expected: Type): boolean {
  const [storedName, expectedName] = [stored, expected].map((type) => typeof type === "string" && format.mapType(type));
  return Boolean(storedName && expectedName && format.canReadAs(storedName, expectedName));
}

/** Returns true if an object with the `stored` fields is read without loss in a table with the `expected` fields. */
export function isReadable(format: Format, stored: readonly Field[], expected: readonly Field[]): boolean {
  return stored.every(({ name, type }) => {
    const field = findFieldByName(expected, name);
    if (!field || field.id !== undefined || (field.name !== name && !format.matchesColumnsById)) return false;
    return typeof type === "string"
      ? toAnnotatedType(type) === type && canReadPrimitive(format, type, field.type)
      : typeof field.type !== "string" && isReadable(format, type.fields, field.type.fields);
  });
}

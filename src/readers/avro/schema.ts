// Parses the writer's schema of an Avro file into a graph in which every name is resolved.

import { getErrorMessage } from "../../util/errors.ts";
import { rejectFile } from "../limits.ts";
import type { AvroHeader } from "./container.ts";

interface Annotations {
  readonly logicalType?: string;
  readonly precision?: number;
  readonly scale?: number;
}

const PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"] as const;

export interface AvroRecordType {
  readonly type: "record";
  readonly fields: { readonly name: string; readonly type: AvroType }[];
}

export type AvroType = Annotations &
  (
    | AvroRecordType
    | { readonly type: (typeof PRIMITIVES)[number] }
    | { readonly type: "fixed"; readonly size: number }
    | { readonly type: "enum"; readonly symbols: readonly string[] }
    | { readonly type: "array" | "map"; readonly items: AvroType }
    | { readonly type: "union"; readonly branches: readonly AvroType[] }
  );

/** A schema as it is written: a name, a union, or a definition. */
type SchemaJson = string | SchemaJson[] | Definition;

interface Definition extends Annotations {
  readonly type: SchemaJson;
  readonly name?: string;
  readonly namespace?: string | null;
  readonly fields: readonly { readonly name: string; readonly type: SchemaJson }[];
  readonly symbols: readonly string[];
  readonly items: SchemaJson;
  readonly values: SchemaJson;
  readonly size: number;
}

const qualifyName = (name: string, namespace: string): string => (name.includes(".") ? name : `${namespace}.${name}`);

function resolveType(json: SchemaJson, namespace: string, namedTypes: Map<string, AvroType>): AvroType {
  if (Array.isArray(json))
    return { type: "union", branches: json.map((branch) => resolveType(branch, namespace, namedTypes)) };
  const definition = (typeof json === "string" ? { type: json } : json) as Definition;
  const { type, name = "" } = definition;
  if (typeof type !== "string") return resolveType(type, namespace, namedTypes);
  const primitive = PRIMITIVES.find((candidate) => candidate === type);
  if (primitive) return { ...definition, type: primitive };
  if (type === "array" || type === "map")
    return { type, items: resolveType(type === "map" ? definition.values : definition.items, namespace, namedTypes) };
  const fullName = qualifyName(name, definition.namespace ?? namespace);
  const defineType = (namedType: AvroType): AvroType => {
    namedTypes.set(fullName, namedType);
    return namedType;
  };
  if (type === "fixed" && Number.isInteger(definition.size)) return defineType({ ...definition, type });
  if (type === "enum") return defineType({ type, symbols: definition.symbols.map(String) });
  if (type === "record" || type === "error") {
    // The record is defined before its fields, which may refer to it.
    const record: AvroRecordType = { type: "record", fields: [] };
    defineType(record);
    const fieldNamespace = fullName.slice(0, fullName.lastIndexOf("."));
    for (const field of definition.fields)
      record.fields.push({ name: String(field.name), type: resolveType(field.type, fieldNamespace, namedTypes) });
    return record;
  }
  const namedType = namedTypes.get(qualifyName(type, namespace)) ?? namedTypes.get(qualifyName(type, ""));
  if (!namedType) throw new Error(`"${type}" is not a type`);
  return namedType;
}

export function parseAvroSchema({ metadata }: AvroHeader): AvroType {
  try {
    return resolveType(JSON.parse(String(metadata.get("avro.schema"))), "", new Map());
  } catch (error) {
    return rejectFile(`its Avro schema is not valid (${getErrorMessage(error)}). Deliver the file again.`);
  }
}

/** Lists the types that a non-null value of `type` can have. */
export const listBranches = (type: AvroType): readonly AvroType[] =>
  (type.type === "union" ? type.branches : [type]).filter((branch) => branch.type !== "null");

/** Lists the fields of the records that `type` can hold. */
export const listRecordFields = (type: AvroType): AvroRecordType["fields"] =>
  listBranches(type).flatMap((branch) => (branch.type === "record" ? branch.fields : []));

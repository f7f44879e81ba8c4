// Converts a table state's schema, partitioning and values to Iceberg's representation.

import type { Field, Type } from "../../engine/type-tree.ts";
import { computeFieldId, PERIOD_IDS } from "../../engine/types.ts";
import { getPartitionColumns } from "../../graph/batch-sql.ts";
import { getFormatTypeName } from "../../graph/table-format-types.ts";
import { type Grain, getHourOfDay, parsePeriod } from "../../time/period.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PublishedState } from "../table-format/table-state.ts";

export interface SchemaField {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: unknown;
}

export const getFieldId = ({ name, id }: Field, pathPrefix = ""): number => id ?? computeFieldId(pathPrefix + name);

function toIcebergType(path: string, type: Type): unknown {
  if (typeof type === "string")
    return assertDefined(getFormatTypeName("iceberg", type), "Iceberg type name").replace(",", ", ");
  const fields = toIcebergFields(type.fields, `${path}.`);
  if (type.kind === "struct") return { type: "struct", fields };
  const parts = fields.flatMap(({ name, id, type }) => [
    [`${name}-id`, id],
    [name, type],
  ]);
  return {
    type: type.kind,
    ...Object.fromEntries(parts),
    [type.kind === "list" ? "element-required" : "value-required"]: false,
  };
}

const toIcebergFields = (fields: readonly Field[], pathPrefix = ""): SchemaField[] =>
  fields.map((field) => ({
    id: getFieldId(field, pathPrefix),
    name: field.name,
    required: false,
    type: toIcebergType(pathPrefix + field.name, field.type),
  }));

const PERIOD_FIELDS = [
  { name: "ds", type: "date", avro: { type: "int", logicalType: "date" } },
  { name: "hour", type: "int", avro: "int" },
] as const;

export const FIRST_PARTITION_ID = 1000;

export const buildPeriodFields = (grain: Grain) =>
  PERIOD_FIELDS.slice(0, getPartitionColumns(grain).length).map((field, index) => ({
    ...field,
    id: FIRST_PARTITION_ID + index,
  }));

export function parsePeriodValues(label: string): { ds: number; hour: number } {
  const period = parsePeriod(label);
  return { ds: Math.floor(period / 24), hour: getHourOfDay(period) };
}

export const buildSchemaFields = ({ fields, grain }: PublishedState): SchemaField[] => [
  ...toIcebergFields(fields),
  ...buildPeriodFields(grain).map(({ name, type }) => ({ id: PERIOD_IDS[name], name, required: false, type })),
];

/** The spec's id is its field count. */
export function buildPartitionSpec(grain: Grain) {
  const fields = buildPeriodFields(grain).map(({ name, id }) => ({
    name,
    transform: "identity",
    "source-id": PERIOD_IDS[name],
    "field-id": id,
  }));
  return { "spec-id": fields.length, fields };
}

function encodeTwosComplement(value: bigint, byteCount: number): Buffer {
  return Buffer.from(
    BigInt.asUintN(byteCount * 8, value)
      .toString(16)
      .padStart(byteCount * 2, "0"),
    "hex",
  );
}

/**
 * Encodes `bound` in the specification's single-value form. Iceberg orders -0 before 0, and Parquet may store either.
 */
export function encodeBound(type: string, bound: string, side: "lower" | "upper"): Buffer {
  const typeName = assertDefined(getFormatTypeName("iceberg", type), "Iceberg type name");
  if (typeName === "string") return Buffer.from(bound);
  if (typeName === "float" || typeName === "double") {
    const [bytes, value] = [Buffer.alloc(8), Number(bound) || (side === "lower" ? -0 : 0)];
    return bytes.subarray(0, typeName === "float" ? bytes.writeFloatLE(value) : bytes.writeDoubleLE(value));
  }
  const value = BigInt(bound);
  if (!typeName.startsWith("decimal"))
    return encodeTwosComplement(
      value,
      typeName === "boolean" ? 1 : typeName === "int" || typeName === "date" ? 4 : 8,
    ).reverse();
  let byteCount = 1;
  while (BigInt.asIntN(byteCount * 8, value) !== value) byteCount++;
  return encodeTwosComplement(value, byteCount);
}

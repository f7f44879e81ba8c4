// Maps DuckDB's types to PostgreSQL's.
import type { Column } from "../../engine/types.ts";
import type { Field } from "./messages.ts";

/** The oids and sizes are those of PostgreSQL's `pg_type`. `duckdbType` holds every value of the type. */
export const SCALAR_TYPES = {
  bool: { oid: 16, arrayOid: 1000, size: 1, duckdbType: "BOOLEAN" },
  bytea: { oid: 17, arrayOid: 1001, size: -1, duckdbType: "BLOB" },
  int8: { oid: 20, arrayOid: 1016, size: 8, duckdbType: "BIGINT" },
  int2: { oid: 21, arrayOid: 1005, size: 2, duckdbType: "SMALLINT" },
  int4: { oid: 23, arrayOid: 1007, size: 4, duckdbType: "INTEGER" },
  text: { oid: 25, arrayOid: 1009, size: -1, duckdbType: "VARCHAR" },
  json: { oid: 114, arrayOid: 199, size: -1, duckdbType: "JSON" },
  float4: { oid: 700, arrayOid: 1021, size: 4, duckdbType: "FLOAT" },
  float8: { oid: 701, arrayOid: 1022, size: 8, duckdbType: "DOUBLE" },
  date: { oid: 1082, arrayOid: 1182, size: 4, duckdbType: "DATE" },
  time: { oid: 1083, arrayOid: 1183, size: 8, duckdbType: "TIME" },
  timestamp: { oid: 1114, arrayOid: 1115, size: 8, duckdbType: "TIMESTAMP" },
  timestamptz: { oid: 1184, arrayOid: 1185, size: 8, duckdbType: "TIMESTAMP WITH TIME ZONE" },
  interval: { oid: 1186, arrayOid: 1187, size: 16, duckdbType: "INTERVAL" },
  // A parameter of this type gets the scale of its value instead.
  numeric: { oid: 1700, arrayOid: 1231, size: -1, duckdbType: "DECIMAL(38,12)" },
  uuid: { oid: 2950, arrayOid: 2951, size: 16, duckdbType: "UUID" },
} as const;

export type ScalarName = keyof typeof SCALAR_TYPES;

export interface PostgresType {
  readonly scalar: ScalarName;
  readonly isArray: boolean;
}

const SCALAR_NAMES = Object.keys(SCALAR_TYPES) as ScalarName[];

/** DuckDB's types that no `duckdbType` names. Any other is sent as text. */
const WIDER_TYPES: readonly (readonly [RegExp, ScalarName])[] = [
  [/^U?TINYINT$/, "int2"],
  [/^USMALLINT$/, "int4"],
  [/^UINTEGER$/, "int8"],
  [/^(DECIMAL\(.*|UBIGINT|U?HUGEINT|BIGNUM)$/, "numeric"],
  [/^TIMESTAMP_[MN]?S$/, "timestamp"],
  [/^(STRUCT|MAP|TUPLE)\(|\[]$/, "json"],
];

/** Types that a client may declare for a parameter, and that are encoded like another: varchar, bpchar and name. */
const TEXT_OIDS = [1043, 1042, 19];
const TEXT_ARRAY_OIDS = [1015, 1014, 1003];

/** A list of scalars is an array. Any other nested type is json, because PostgreSQL's arrays are rectangular. */
export function toPostgresType(duckdbType: string): PostgresType {
  const elementType = duckdbType.replace(/\[]$/, "");
  const scalar =
    SCALAR_NAMES.find((name) => SCALAR_TYPES[name].duckdbType === elementType) ??
    WIDER_TYPES.find(([pattern]) => pattern.test(elementType))?.[1] ??
    "text";
  return { scalar, isArray: elementType !== duckdbType && scalar !== "json" };
}

export const getOid = ({ scalar, isArray }: PostgresType): number => SCALAR_TYPES[scalar][isArray ? "arrayOid" : "oid"];

export function findTypeByOid(oid: number): PostgresType | undefined {
  if (TEXT_OIDS.includes(oid) || TEXT_ARRAY_OIDS.includes(oid))
    return { scalar: "text", isArray: TEXT_ARRAY_OIDS.includes(oid) };
  const scalar = SCALAR_NAMES.find((name) => SCALAR_TYPES[name].oid === oid || SCALAR_TYPES[name].arrayOid === oid);
  return scalar && { scalar, isArray: SCALAR_TYPES[scalar].oid !== oid };
}

export function toField({ name, type: duckdbType }: Column): Field {
  const type = toPostgresType(duckdbType);
  const [, precision, scale] = /^DECIMAL\((\d+),(\d+)\)(?:\[])?$/.exec(duckdbType) ?? [];
  const modifier = precision ? (Number(precision) << 16) + Number(scale) + 4 : -1;
  return { name, oid: getOid(type), size: type.isArray ? -1 : SCALAR_TYPES[type.scalar].size, modifier };
}

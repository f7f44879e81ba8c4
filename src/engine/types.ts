import type { DuckDBType } from "@duckdb/node-api";
import { quoteIdentifier } from "../sql/quote.ts";
import { throwUsageError } from "../util/errors.ts";
import { computeHash } from "../util/hash.ts";
import { type Engine, loadDuckDB } from "./engine.ts";

export interface Column {
  readonly name: string;
  /** The DuckDB type name, such as `DECIMAL(12,2)` or `VARCHAR[]`. */
  readonly type: string;
}

export interface StoredColumn extends Column {
  /** The column's entry in the `FIELD_IDS` option of `COPY`. */
  readonly fieldIds: string;
}

/** Copies only `name` and `type`, because other properties must not be serialized into a graph. */
export const toPlainColumns = (columns: readonly Column[]): Column[] =>
  columns.map(({ name, type }) => ({ name, type }));

export interface BoundColumn {
  readonly name: string;
  readonly type: DuckDBType;
}

/** Returns the columns of `sql` without running it. The effects of `setupStatements` are rolled back afterwards. */
export function bindQuery(
  engine: Engine,
  sql: string,
  setupStatements: readonly string[] = [],
): Promise<BoundColumn[]> {
  return engine.withConnection(async (connection) => {
    try {
      if (setupStatements.length > 0) await connection.run(["BEGIN", ...setupStatements].join("; "));
      const prepared = await connection.prepare(sql);
      const getColumn = (_: unknown, index: number) => ({
        name: prepared.columnName(index),
        type: prepared.columnType(index),
      });
      const columns = Array.from({ length: prepared.columnCount }, getColumn);
      prepared.destroySync();
      return columns;
    } finally {
      if (setupStatements.length > 0) await connection.run("ROLLBACK");
    }
  });
}

const ROUND_TRIP_TYPE =
  /^(BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL.*|VARCHAR|JSON|BLOB|UUID|DATE|TIME|TIMESTAMP(_NS| WITH TIME ZONE)?)$/;

/** Types that Parquet would round or rename, each with a storage type that represents the same values. */
const STORAGE_TYPES: readonly (readonly [RegExp, string])[] = [
  [/^U?HUGEINT$/, "DECIMAL(38,0)"],
  [/^TIMESTAMP_M?S$/, "TIMESTAMP"],
  [/^ENUM/, "VARCHAR"],
  [/^"?(SQL)?NULL"?$/, "INTEGER"],
];

/** Derives an id from the field's `path`, such as `tags.element`, so it is stable when other fields change or move. */
export const computeFieldId = (path: string): number =>
  1 + (Number.parseInt(computeHash(path.toLowerCase()).slice(0, 8), 16) >>> 2);

/** Greater than any result of `computeFieldId`, and less than the ids that Iceberg reserves. */
export const PERIOD_IDS = { ds: 2_000_000_001, hour: 2_000_000_002 } as const;

/**
 * Returns the Parquet type and field ids of each column. Throws a usage error for a type that does not round-trip.
 * `getFieldId` returns the id of the field at a dotted path.
 */
export async function toStoredColumns(
  columns: readonly BoundColumn[],
  getFieldId = computeFieldId,
): Promise<StoredColumn[]> {
  const { DuckDBTypeId } = await loadDuckDB();
  const usedIds = new Set<number>();
  const allocateFieldId = (path: string): number => {
    let id = getFieldId(path);
    while (usedIds.has(id)) id++;
    usedIds.add(id);
    return id;
  };
  const toStoredType = (path: string, type: DuckDBType): Omit<StoredColumn, "name"> => {
    const id = allocateFieldId(path);
    const toStoredNestedType = (children: [string, DuckDBType][], formatTypeName: (types: string[]) => string) => {
      const storedChildren = children.map(([name, child]) => ({ name, ...toStoredType(`${path}.${name}`, child) }));
      const fieldIdEntries = storedChildren.map(({ name, fieldIds }) => `${quoteIdentifier(name)}: ${fieldIds}`);
      return {
        type: formatTypeName(storedChildren.map((child) => child.type)),
        fieldIds: `{__duckdb_field_id: ${id}, ${fieldIdEntries.join(", ")}}`,
      };
    };
    if (type.typeId === DuckDBTypeId.LIST || type.typeId === DuckDBTypeId.ARRAY) {
      return toStoredNestedType([["element", type.valueType]], ([element]) => `${element}[]`);
    }
    if (type.typeId === DuckDBTypeId.MAP) {
      return toStoredNestedType(
        Object.entries({ key: type.keyType, value: type.valueType }),
        (types) => `MAP(${types.join(", ")})`,
      );
    }
    if (type.typeId === DuckDBTypeId.STRUCT && type.entryNames.every(Boolean)) {
      const fields = type.entryNames.map((name): [string, DuckDBType] => [name, type.typeForEntry(name)]);
      return toStoredNestedType(
        fields,
        (types) => `STRUCT(${fields.map(([name], index) => `${quoteIdentifier(name)} ${types[index]}`).join(", ")})`,
      );
    }
    const typeName = type.alias ?? type.toString();
    const storedType = ROUND_TRIP_TYPE.test(typeName)
      ? typeName
      : STORAGE_TYPES.find(([pattern]) => pattern.test(typeName))?.[1];
    const hint = typeName === "INTERVAL" ? "Store its seconds instead, with epoch(...)." : "Cast it to another type.";
    if (!storedType)
      throwUsageError(`column "${path}" is of type ${typeName}, which Parquet cannot hold exactly. ${hint}`);
    return { type: storedType, fieldIds: String(id) };
  };
  return columns.map(({ name, type }) => ({ name, ...toStoredType(name, type) }));
}

const INTEGER_DIGITS: Readonly<Record<string, number>> = { TINYINT: 3, SMALLINT: 5, INTEGER: 10, BIGINT: 19 };

export function getDigitCounts(type: string): { whole: number; fraction: number } | undefined {
  const [, precision = INTEGER_DIGITS[type], scale = 0] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type) ?? [];
  return precision === undefined ? undefined : { whole: Number(precision) - Number(scale), fraction: Number(scale) };
}

/** Returns true if a cast from type `from` to type `to` either preserves each value exactly or raises an error. */
export function isExactCast(from: string, to: string): boolean {
  if (from === to || ["FLOAT>DOUBLE", "DATE>TIMESTAMP"].includes(`${from}>${to}`)) return true;
  const [source, target] = [getDigitCounts(from), getDigitCounts(to)];
  if (!source) return false;
  return target ? source.fraction <= target.fraction : to === "DOUBLE" && source.fraction === 0 && source.whole < 16;
}

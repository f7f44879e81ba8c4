// Prepares and streams a statement that has numbered parameters. Importing this module loads DuckDB.
import {
  type DuckDBConnection,
  type DuckDBPreparedStatement,
  type DuckDBType,
  DuckDBTypeId,
  LIST,
  listValue,
  VARCHAR,
} from "@duckdb/node-api";
import type { Engine } from "./engine.ts";
import { type RawColumn, readRawColumns } from "./raw-columns.ts";
import type { Column } from "./types.ts";

/** A parameter's value as text, which the statement casts. */
export type ParameterValue = string | null | readonly (string | null)[];

/** Unlike `toString`, keeps the JSON alias, and writes a fixed-size array as a list. */
const formatTypeName = (type: DuckDBType): string =>
  type.typeId === DuckDBTypeId.LIST || type.typeId === DuckDBTypeId.ARRAY
    ? `${formatTypeName(type.valueType)}[]`
    : (type.alias ?? type.toString());

const listParameterIndexes = ({ parameterCount }: DuckDBPreparedStatement): number[] =>
  Array.from({ length: parameterCount }, (_, index) => index + 1);

async function withPrepared<T>(
  connection: DuckDBConnection,
  sql: string,
  callback: (prepared: DuckDBPreparedStatement) => T | Promise<T>,
): Promise<T> {
  const prepared = await connection.prepare(sql);
  try {
    return await callback(prepared);
  } finally {
    prepared.destroySync();
  }
}

/** Returns the type of each parameter that DuckDB can infer, by number. The numbers must have no gaps. */
export const inferParameterTypes = (engine: Engine, sql: string): Promise<Map<number, string>> =>
  engine.withConnection((connection) =>
    withPrepared(connection, sql, (prepared) => {
      const indexes = listParameterIndexes(prepared).filter(
        (index) => prepared.parameterTypeId(index) !== DuckDBTypeId.INVALID,
      );
      return new Map(indexes.map((index) => [index, formatTypeName(prepared.parameterType(index))]));
    }),
  );

/** Returns the columns of `sql`, whose names may repeat, without running it. */
export const describeColumns = (engine: Engine, sql: string): Promise<Column[]> =>
  engine.withConnection((connection) =>
    withPrepared(connection, sql, (prepared) =>
      Array.from({ length: prepared.columnCount }, (_, index) => ({
        name: prepared.columnName(index),
        type: formatTypeName(prepared.columnType(index)),
      })),
    ),
  );

export interface RawResult {
  /** Resolves to undefined after the last chunk. Rejects with DuckDB's own error if the statement fails midway. */
  readonly readChunk: () => Promise<RawColumn[] | undefined>;
  readonly close: () => void;
}

/** Starts `sql` with `values[n - 1]` bound to `$n`. `engine` must run nothing else until the result is closed. */
export const streamRawResult = (engine: Engine, sql: string, values: readonly ParameterValue[]): Promise<RawResult> =>
  engine.withConnection((connection) =>
    withPrepared(connection, sql, async (prepared) => {
      for (const index of listParameterIndexes(prepared)) {
        const value = values[Number(prepared.parameterName(index)) - 1] ?? null;
        if (value === null) prepared.bindNull(index);
        else if (typeof value === "string") prepared.bindVarchar(index, value);
        else prepared.bindList(index, listValue(value), LIST(VARCHAR));
      }
      const result = await prepared.stream();
      const types = result.columnTypes();
      return {
        async readChunk() {
          const chunk = await result.fetchChunk();
          if (!chunk?.rowCount) return undefined;
          const columns = readRawColumns(chunk, types);
          // Frees the strings now, instead of at the next garbage collection.
          chunk.reset();
          return columns;
        },
        close: () => result.closeSync(),
      };
    }),
  );

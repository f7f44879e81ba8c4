// Scans every column of a Parquet file, in types that DuckDB writes and formats without loss.
import { rmSync } from "node:fs";
import type { Engine } from "../../engine/engine.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { listLeafTypes, mapLeaves } from "../convert/leaves.ts";
import {
  buildInt96NanosecondsSql,
  buildNanosecondInstantSql,
  formatInt96,
  INT96_TYPE,
  NANOSECOND_INSTANT_TYPE,
} from "../convert/nanosecond-instants.ts";
import type { SqlValue } from "../layout.ts";
import { buildInputScanSql, decodeLeaf, readParquetSchema } from "./parquet.ts";
import { containsWideDecimal, writeUnannotatedCopy } from "./wide-decimals.ts";

type LeafConverter = (leaf: SqlValue) => SqlValue | undefined;

/** In order of preference. Each gives NULL for a value that its type cannot represent. */
const INT96_CONVERTERS: readonly ((leaf: SqlValue) => SqlValue)[] = [
  (leaf) => {
    const { rounded, isWholeMicroseconds } = buildNanosecondInstantSql(leaf);
    return { sql: `if(${isWholeMicroseconds}, ${rounded}, NULL)`, type: "TIMESTAMPTZ" };
  },
  (leaf) => ({ sql: buildInt96NanosecondsSql(leaf.sql), type: NANOSECOND_INSTANT_TYPE }),
];

/** Returns a conversion to the first instant type that represents every INT96 in `column`, or else to text. */
async function selectInt96Converter(engine: Engine, column: SqlValue, scanSql: string): Promise<LeafConverter> {
  const restrictToInt96 =
    (convert: LeafConverter): LeafConverter =>
    (leaf) =>
      leaf.type === INT96_TYPE ? convert(leaf) : undefined;
  for (const convert of listLeafTypes(column.type).includes(INT96_TYPE) ? INT96_CONVERTERS : []) {
    const keepRepresentable = (leaf: SqlValue) => ({
      ...leaf,
      sql: `if(${convert(leaf).sql} IS NULL, NULL, ${leaf.sql})`,
    });
    const keptSql = mapLeaves(column, restrictToInt96(keepRepresentable)).sql;
    const lossyRows = await engine.queryRows(
      `SELECT 1 FROM ${scanSql} WHERE (${keptSql}) IS DISTINCT FROM ${column.sql} LIMIT 1`,
    );
    if (lossyRows.length === 0) return restrictToInt96(convert);
  }
  return formatInt96;
}

/**
 * Calls `callback` with a SELECT of the file's columns, to which it may append a WHERE clause on `file_row_number`.
 * Wide decimals are text. `copyPath` may be used for a temporary file.
 */
export async function withExactRows<T>(
  engine: Engine,
  path: string,
  copyPath: string,
  callback: (selectSql: string) => Promise<T>,
): Promise<T> {
  const schema = await readParquetSchema(engine, path);
  const needsCopy = schema.some(({ type }) => containsWideDecimal(type));
  try {
    if (needsCopy) await writeUnannotatedCopy(path, copyPath);
    const scanSql = buildInputScanSql([needsCopy ? copyPath : path], schema);
    const replacements: string[] = [];
    for (const { name, type } of schema) {
      const column = { sql: quoteIdentifier(name), type };
      const convertInt96 = await selectInt96Converter(engine, column, scanSql);
      const exact = mapLeaves(column, (leaf) => decodeLeaf(leaf) ?? convertInt96(leaf));
      if (exact !== column) replacements.push(`${exact.sql} AS ${column.sql}`);
    }
    const replaceClause = replacements.length > 0 ? `REPLACE (${replacements.join(", ")})` : "";
    return await callback(`SELECT * ${replaceClause} FROM ${scanSql}`);
  } finally {
    rmSync(copyPath, { force: true });
  }
}

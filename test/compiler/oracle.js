// Compares compiled models with their own SQL in plain DuckDB, where each table is a view of one partition.
import { DuckDBInstance } from "@duckdb/node-api";
import { model } from "../../src/definition/builders.ts";
import { formatDay } from "../support/project.js";
import { compileTables, computeRowLines, createEngine, defineEvents, defineStaticEntity } from "./support.js";

/** Day 1 has rows in both event tables, day 2 in neither, day 3 in `f` alone and day 4 in `e` alone. */
export const DAYS = [1, 2, 3, 4];

// `__q` is the zero-based day of a row. Every table has nulls and ties, and duplicates in (k, v) or (k, w).
const CREATE_TABLES = `
  CREATE TABLE e AS SELECT id::INT AS id, k::INT AS k, v::INT AS v, ['a', 'b', 'ab'][id % 3 + 1] AS s,
    range(id % 3)::INT[] AS l, __q, TIMESTAMP '2024-01-01' + to_days(__q) + to_hours(id % 4) AS ts
  FROM (VALUES (1, 1, 2, 0), (2, 1, 2, 0), (3, 2, 1, 0), (4, NULL, 3, 0), (5, 1, NULL, 0), (6, 3, 4, 0), (7, 2, 4, 0),
    (8, 2, 2, 3), (9, NULL, NULL, 3), (10, 2, 2, 3), (11, 1, 3, 3)) t(id, k, v, __q);
  CREATE TABLE f AS SELECT *, TIMESTAMP '2024-01-01' + to_days(__q) AS ts
  FROM (VALUES (1, 1, 2, 0), (2, 2, 5, 0), (3, 4, NULL, 0), (4, 1, 1, 2), (5, 1, 1, 2), (6, NULL, 3, 2)) t(id, k, w, __q);
  CREATE TABLE d AS SELECT *, 0 AS __q
  FROM (VALUES (1, 2, 'one'), (2, NULL, 'two'), (9, 2, 'nine'), (NULL, 1, 'none')) t(k, v, label)`;

const SOURCES = [
  defineEvents("e", { id: "int", k: "int", v: "int", s: "varchar", l: "int[]" }),
  defineEvents("f", { id: "int", k: "int", w: "int" }),
  defineStaticEntity("d", { k: "int", v: "int", label: "varchar" }),
];

/** Opens a plain DuckDB in which each table has the rows that day `dayNumber` reads with a range of `daysBefore`. */
async function openPartition(dayNumber, daysBefore) {
  const connection = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
  await connection.run(CREATE_TABLES);
  for (const table of ["e", "f"]) {
    await connection.run(`CREATE OR REPLACE TABLE ${table} AS SELECT * EXCLUDE (__q), ts::DATE AS ds FROM ${table}
      WHERE __q BETWEEN ${dayNumber - 1 - daysBefore} AND ${dayNumber - 1}`);
  }
  await connection.run("ALTER TABLE d DROP __q");
  return async (sql) => {
    const text = sql
      .replaceAll("$ds", `DATE '${formatDay(dayNumber)}'`)
      .replaceAll("$start", `TIMESTAMP '${formatDay(dayNumber)}'`)
      .replaceAll("$end", `TIMESTAMP '${formatDay(dayNumber + 1)}'`);
    const rows = (await connection.runAndReadAll(`SELECT COLUMNS(*)::VARCHAR FROM (${text})`)).getRowObjectsJS();
    return rows.map(({ ds: _, ...row }) => [dayNumber, ...Object.values(row)].map(String).join("|"));
  };
}

export async function openOracle() {
  const engine = createEngine(1);
  await engine.run(CREATE_TABLES);
  const partitionsByRange = [];
  for (const daysBefore of [0, 1])
    partitionsByRange.push(await Promise.all(DAYS.map((dayNumber) => openPartition(dayNumber, daysBefore))));
  return {
    close: () => engine.close(),

    /** Returns the sorted lines of `day|value|value` that `sql` gives in plain DuckDB. */
    async getExpectedLines(sql, daysBefore) {
      const lines = [];
      for (const runQuery of partitionsByRange[daysBefore]) lines.push(...(await runQuery(sql)));
      return lines.sort();
    },

    /** Compiles each `{ sql, daysBefore }` as a daily model, and returns functions that compute its lines. */
    async compileModels(queries) {
      const definitions = queries.map(({ sql, daysBefore }, index) => {
        const readTables = ["e", "f"].filter((table) => new RegExp(`(FROM|JOIN|,) ${table}\\b`).test(sql));
        const ranges = Object.fromEntries(readTables.map((table) => [table, { before: daysBefore }]));
        return model(`m${index}`, { sql, grain: "day", ranges });
      });
      const tables = await compileTables([...SOURCES, ...definitions]);
      return definitions.map(({ name }) => ({
        table: tables[name],
        computeBatch: () => computeRowLines(engine, tables, name, DAYS),
        async computeEachPartition() {
          const lines = [];
          for (const dayNumber of DAYS) lines.push(...(await computeRowLines(engine, tables, name, [dayNumber])));
          return lines.sort();
        },
      }));
    },
  };
}

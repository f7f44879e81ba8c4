// Compiles definitions and runs their batches over in-memory tables, which is much faster than building a lake.

import { compileProject } from "../../src/compiler/compile.ts";
import { entity, event, files } from "../../src/definition/builders.ts";
import { Engine } from "../../src/engine/engine.ts";
import { buildBatchSql } from "../../src/graph/batch-sql.ts";
import { quoteIdentifiers } from "../../src/sql/quote.ts";
import { parsePeriod } from "../../src/time/period.ts";
import { createProjectDirectory, formatDay } from "../support/project.js";

const tempDir = createProjectDirectory();
const source = files("landing/*.csv");

export const createEngine = (threads = 2) => new Engine({ timezone: "UTC", tempDir, threads });

export const defineEvents = (name, columns, options) =>
  event(name, { time: "ts", columns: { ...columns, ts: "timestamp" }, source, ...options });

export const defineStaticEntity = (name, columns, options) =>
  entity(name, { mode: "static", columns, source, ...options });

/** Returns the compiled tables by name. */
export async function compileTables(definitions, config = {}) {
  const tables = definitions.map((value) => ({ file: "schemas/all.ts", value }));
  const graph = await compileProject(
    { config: { start: formatDay(1), ...config }, tables, sqlFiles: [], problems: [] },
    {},
    tempDir,
  );
  return Object.fromEntries(graph.tables.map((table) => [table.name, table]));
}

/** Returns the error message of each invalid table, by name. */
export const getCompileErrors = (definitions) =>
  compileTables(definitions).then(
    () => ({}),
    (error) =>
      error.problems
        ? Object.fromEntries(error.problems.map(({ table, message }) => [table, message]))
        : Promise.reject(error),
  );

/**
 * Returns a daily model's rows for `days`, as sorted lines of `day|value|value`. Each input is the engine's table of the
 * same name, whose `__q` is the zero-based day, or 0 for a static table.
 */
export async function computeRowLines(engine, tables, name, days) {
  const table = tables[name];
  const inputs = table.inputs.map(({ table: input, window, columns }) => {
    const isStatic = tables[input].grain === "all";
    const getNaturalRange = (dayNumber) => (isStatic ? { from: 0, to: 1 } : { from: dayNumber - 1, to: dayNumber });
    return {
      periods: Array.from({ length: 31 }, (_, index) => parsePeriod(formatDay(index + 1))),
      inputRanges: days
        .map(getNaturalRange)
        .map((natural) => ({ from: Math.max(0, natural.from - (window.before ?? 0)), to: natural.to, natural })),
      rows: `SELECT ${quoteIdentifiers([...columns.map((column) => column.name), "__q"])} FROM main.${quoteIdentifiers([input])}`,
    };
  });
  const periods = days.map((dayNumber) => parsePeriod(formatDay(dayNumber)));
  const rows = await engine.queryRows(`SELECT COLUMNS(*)::VARCHAR FROM (${buildBatchSql(table, periods, inputs)})`);
  return rows.map(({ __p, ...row }) => [days[__p], ...Object.values(row)].map(String).join("|")).sort();
}

// A synthetic event table, from which the benchmark's other workloads are built.
import { join } from "node:path";
import { createTempDirectory, timeDuckDb, writeFiles } from "./measure.js";

export const createRange = (count) => Array.from({ length: count }, (_, index) => index);

export function createProject(tables, settings = {}) {
  const imports = 'import { derive, event, files, map, model, union } from "fde";';
  return writeFiles(createTempDirectory(), {
    "fde.config.ts": `export default ${JSON.stringify({ start: "2020-01-01", ...settings })};`,
    "schemas/tables.ts": `${imports}\nexport default [${tables.join(",\n")}];`,
    "landing/.keep": "",
  });
}

export const COLUMNS = { id: "bigint", seen: "timestamp", name: "varchar", amount: "decimal(12,2)" };
export const defineEvents = (glob, columns = COLUMNS, grain = "day") =>
  `event("e", { time: "seen", grain: "${grain}", columns: ${JSON.stringify(columns)}, source: files("landing/${glob}") })`;
export const buildRowsSql = (rowCount, dayCount, extraColumns = "") =>
  `SELECT i AS id, TIMESTAMP '2020-01-01' + to_seconds(i * ${dayCount * 86400} // ${rowCount}) AS seen, 'name ' || hash(i) % 5000 AS name,
    (hash(i + 1) % 20000 / 100)::DECIMAL(12,2) AS amount ${extraColumns} FROM range(${rowCount}) t(i)`;
export const writeLandingFile = (projectDirectory, name, query, options = "") =>
  timeDuckDb(`COPY (${query}) TO '${join(projectDirectory, "landing", name)}' ${options}`);

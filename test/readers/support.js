import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Engine } from "../../src/engine/engine.ts";
import { FileReader } from "../../src/readers/reader.ts";
import { quoteLiteral } from "../../src/sql/quote.ts";
import { hasErrorKind } from "../../src/util/errors.ts";
import { computeFileHash } from "../../src/util/hash.ts";
import { createTempDirectory } from "../support/directories.js";

export const tempDirectory = createTempDirectory();

const engines = new Map();
export function getEngine(timezone = "UTC") {
  if (!engines.has(timezone)) engines.set(timezone, new Engine({ timezone, tempDir: tempDirectory, threads: 2 }));
  return engines.get(timezone);
}

export const getReader = (timezone) => new FileReader(getEngine(timezone), join(tempDirectory, "copies"));

/** Builds a `FileSpec`. Each value of `columns` is a type, or an object with a `type`. */
export function createFileSpec(columns, { timezone = "UTC", ...options } = {}) {
  const toColumn = ([name, definition]) => {
    const overrides = typeof definition === "string" ? { type: definition } : definition;
    return { name, fields: overrides.sql ? [] : [name], optional: false, formats: [], ...overrides };
  };
  return { columns: Object.entries(columns).map(toColumn), options, timezone };
}

let fileCount = 0;
const describeFile = async (name, local) => ({ name, local, hash: await computeFileHash(local) });

export function createFile(content, name = "data", local = join(tempDirectory, `file${fileCount++}`)) {
  writeFileSync(local, content);
  return describeFile(name, local);
}

export async function writeQueryToFile(query, options = "FORMAT parquet") {
  const local = join(tempDirectory, `file${fileCount++}`);
  await getEngine().run(`COPY (${query}) TO ${quoteLiteral(local)} (${options})`);
  return describeFile("data", local);
}

export const createParquetFile = async (query) => readFileSync((await writeQueryToFile(query)).local);

/** Reads files as ingestion does. Returns values as text, and each bad row as "line 2: message". */
export async function readFiles(inputs, columns, options) {
  const toFile = (input) => (typeof input === "string" || input instanceof Uint8Array ? createFile(input) : input);
  const files = await Promise.all((Array.isArray(inputs) ? inputs : [inputs]).map(toFile));
  const spec = createFileSpec(columns, options);
  const reader = getReader(spec.timezone);
  const readRows = async (fullScan) => {
    const inspections = await reader.inspect(files, spec, fullScan);
    const rejection = inspections.find((inspection) => inspection.problem);
    if (rejection) return rejection;
    const inspectedFiles = files.map((file, index) => ({
      ...file,
      layout: JSON.parse(JSON.stringify(inspections[index].layout)),
    }));
    // Use another reader, since the layout alone must suffice in another process.
    const sql = await getReader(spec.timezone).select(inspectedFiles, spec, true);
    const allRows = await getEngine(spec.timezone).queryRows(
      `SELECT COLUMNS(*)::VARCHAR FROM (FROM (${sql}) ORDER BY __file, __row)`,
    );
    const bad = [];
    for (const row of allRows.filter((row) => row.__bad)) {
      bad.push(`${await reader.locate(inspectedFiles[row.__file], spec, [Number(row.__row)])}: ${row.__bad}`);
    }
    const rows = allRows.map((row) => Object.keys(columns).map((name) => row[name]));
    return { rows, bad, allRows, sql, undeclared: inspections.flatMap((inspection) => inspection.undeclared) };
  };
  return readRows(false).catch((error) => (hasErrorKind(error, "data") ? readRows(true) : Promise.reject(error)));
}

export const BAD = Symbol("bad");

/** Converts each of `texts` as a value of `column`. Returns `BAD` for one that is rejected. */
export async function convertValues(texts, column, options) {
  const lines = texts.map((text, index) => `${index},"${text.replaceAll('"', '""')}"`);
  const { allRows, problem } = await readFiles(["n,x", ...lines].join("\n"), { x: column }, options);
  if (problem) throw new Error(problem);
  return allRows.map((row) => (row.__bad ? BAD : row.x));
}

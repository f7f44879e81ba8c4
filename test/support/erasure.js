// Searches files of every format for erased values.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { unzipSync } from "fflate";
import * as assert from "uvu/assert";
import { writeFile } from "./directories.js";
import { runDuckDb } from "./duckdb.js";
import { listFiles } from "./format.js";
import { createProjectDirectory } from "./project.js";

/** Returns the files under `directories` whose path, bytes, decompressed bytes or Parquet rows match `pattern`. */
export async function findMatchingFiles(pattern, ...directories) {
  const paths = directories.flatMap((directory) => listFiles(directory).map((key) => join(directory, key)));
  assert.ok(paths.length > 0, `there is no file in ${directories}`);
  const texts = new Map(
    paths.map((path) => {
      const bytes = readFileSync(path);
      const magic = bytes.toString("hex", 0, 2);
      const decompressed =
        magic === "1f8b" ? [gunzipSync(bytes)] : magic === "504b" ? Object.values(unzipSync(bytes)) : [];
      return [
        path,
        Buffer.concat([bytes, ...decompressed])
          .toString("latin1")
          .replaceAll("\0", ""),
      ];
    }),
  );
  const parquetPaths = paths.filter((path) => texts.get(path).startsWith("PAR1"));
  const rows = await runDuckDb(parquetPaths.map((path) => `SELECT t::VARCHAR FROM read_parquet('${path}') AS t`));
  for (const [index, path] of parquetPaths.entries()) texts.set(path, texts.get(path) + rows[index].join());
  return paths.filter((path) => pattern.test(path + texts.get(path)));
}

/** Returns a function that finds the files matching `pattern` in a project's lake and cache. */
export const createLakeSearch =
  (pattern) =>
  ({ dir }) =>
    findMatchingFiles(pattern, join(dir, "lake"), join(dir, ".fde"));

/** Downloads every object of `store` to a new directory, and returns its path. */
export async function downloadStore(store) {
  const directory = createProjectDirectory();
  for (const { key } of await store.list("")) writeFile(join(directory, key), await store.get(key));
  return directory;
}

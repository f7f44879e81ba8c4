import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createTempDirectory } from "./directories.js";

/** The first interpreter of `FDE_PYTHON`, which has PyArrow. */
export const arrowPython = process.env.FDE_PYTHON?.split(":")[0];

/**
 * Returns the bytes of a Parquet file for each Python dict of arrays in `tables`. PyArrow writes them, since DuckDB
 * cannot write INT96, as which every timestamp is stored here, or decimals of more than 38 digits.
 */
export function createArrowFiles(tables) {
  const directory = createTempDirectory();
  const statements = Object.entries(tables).map(
    ([name, columns]) => `pq.write_table(pa.table(${columns}), "${name}", use_deprecated_int96_timestamps=True)`,
  );
  const imports = "import pyarrow as pa, pyarrow.parquet as pq\nfrom decimal import Decimal";
  execFileSync(arrowPython, ["-c", [imports, ...statements].join("\n")], { cwd: directory });
  return Object.fromEntries(Object.keys(tables).map((name) => [name, readFileSync(join(directory, name))]));
}

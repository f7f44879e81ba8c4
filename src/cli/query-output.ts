// Selects the destination and format of a query's rows.
import {
  accessSync,
  chmodSync,
  constants,
  createWriteStream,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { quoteLiteral } from "../sql/quote.ts";
import { hasCode, throwUsageError } from "../util/errors.ts";
import { writeChunksToFile } from "../util/file-write.ts";
import { createNonce } from "../util/hash.ts";
import { FORMATS, type Format } from "./format-rows.ts";

/** Returns the format that the extension of `output` implies. */
export function inferOutputFormat(output = ""): Format {
  const extension = extname(output).toLowerCase();
  if (extension === "" || extension === ".txt") return "table";
  const fix = /^\.(parquet|pq)$/.test(extension)
    ? `For Parquet, run: fde query "COPY (...) TO ${quoteLiteral(output)} (FORMAT parquet)"`
    : "End its name in .csv, .json or .txt, or choose with --format.";
  return (
    FORMATS.find((format) => `.${format}` === extension) ??
    throwUsageError(`--output cannot write a ${extension} file. ${fix}`)
  );
}

export type Sink = (text: AsyncIterable<string>) => Promise<void>;

export const writeToStdout: Sink = (text) => pipeline(text, process.stdout, { end: false });

/** Validates `path` before the query runs, and returns a sink that replaces the file atomically. */
export function createFileSink(path: string): Sink {
  try {
    const existingStats = statSync(path, { throwIfNoEntry: false });
    if (existingStats?.isDirectory() || /(^|\/)$/.test(path))
      throwUsageError(`--output must name a file, but is "${path}".`);
    // A pipe or a device is written to, not replaced.
    if (existingStats && !existingStats.isFile()) return (text) => pipeline(text, createWriteStream(path));
    const target = existingStats ? realpathSync(path) : path;
    for (const requiredPath of [dirname(target), ...(existingStats ? [target] : [])])
      accessSync(requiredPath, constants.W_OK);
    return async (text) => {
      const tempPath = join(dirname(target), `.${createNonce()}.tmp`);
      try {
        await writeChunksToFile(tempPath, text, { mode: existingStats?.mode });
        if (existingStats) chmodSync(tempPath, existingStats.mode);
        renameSync(tempPath, target);
      } finally {
        rmSync(tempPath, { force: true });
      }
    };
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR"))
      throwUsageError(`Cannot write ${path}: directory ${dirname(path)} does not exist. Create it first.`);
    if (hasCode(error, "EACCES", "EPERM", "EROFS"))
      throwUsageError(`Cannot write ${path}: the file or its directory is read-only. Choose another --output.`);
    throw error;
  }
}

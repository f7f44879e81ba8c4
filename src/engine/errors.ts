// Translates DuckDB's errors. DuckDB reports only text, so this is the one module that classifies it.

import { type ErrorCode, FdeError, getErrorMessage, isSyscallError } from "../util/errors.ts";

const MISSING_TABLE = /^Table with name "?(.+?)"? does not exist/;

function classifyMessage(message: string): ErrorCode | undefined {
  if (message.startsWith("Out of Memory")) return "OUT_OF_MEMORY";
  if (MISSING_TABLE.test(message)) return "TABLE_NOT_FOUND";
  return /does not exist|No files found|No such file/i.test(message) ? "OBJECT_NOT_FOUND" : undefined;
}

/** Returns the name of the table that a query did not find, or undefined for any other error. */
export const getMissingTableName = (error: FdeError): string | undefined =>
  error.code === "TABLE_NOT_FOUND" ? MISSING_TABLE.exec(error.message)?.[1] : undefined;

/** Excludes a truncated gzip stream, which DuckDB reports as an I/O error although it is a data error. */
const SYSTEM_ERROR = /^(IO|Out of Memory|INTERRUPT|FATAL) Error(?!.*gzip)/i;

/** Converts a DuckDB error to an `FdeError`, and removes the excerpt of generated SQL from its message. */
export function translateError(cause: unknown): Error {
  if (cause instanceof FdeError || isSyscallError(cause)) return cause;
  const message = getErrorMessage(cause)
    .replace(/^Failed to [a-z ]+: /, "")
    .replace(/\n+(LINE \d+:|Stack Trace:|This error signals an assertion)[\s\S]*/, "");
  const errorKind = SYSTEM_ERROR.test(message) ? "system" : "data";
  const userMessage = message.replace(/^(Invalid Input|Binder|Catalog) Error: /, "").trim();
  return new FdeError(errorKind, userMessage, { cause, code: classifyMessage(userMessage) });
}

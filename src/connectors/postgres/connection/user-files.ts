// Reads libpq's per-user files: the connection service file and the password file.

import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { FdeError } from "../../../util/errors.ts";
import type { ConnectionParameters } from "./url.ts";

const GROUP_AND_OTHER_PERMISSIONS = 0o077;
/** Matches `host:port:database:user:password`, in which `\` escapes the next character. */
const PASSWORD_LINE_PATTERN = new RegExp(`^${Array(5).fill(String.raw`((?:\\.?|[^:\\])*)`).join(":")}`);

const readLines = (path: string): string[] => readFileSync(path, "utf8").split(/\r?\n/);

function parseServiceSection(lines: readonly string[], path: string): ConnectionParameters {
  const endIndex = lines.findIndex((line) => line.startsWith("["));
  const entries = lines
    .slice(0, endIndex < 0 ? undefined : endIndex)
    .filter((line) => line !== "" && !line.startsWith("#"))
    .map((line) => {
      const [, keyword, value] = /^(\w+)=(.*)$/.exec(line) ?? [];
      if (!keyword) throw new FdeError("data", `${path} has a line that is not name=value.`);
      return [keyword, value];
    });
  // The first value of a repeated keyword applies.
  return Object.fromEntries(entries.reverse());
}

/** Returns the parameters in the section `[service]` of the first service file that has one. */
export function readServiceParameters(service: string): ConnectionParameters {
  const { PGSERVICEFILE, PGSYSCONFDIR } = process.env;
  const paths = [PGSERVICEFILE || join(homedir(), ".pg_service.conf")];
  if (PGSYSCONFDIR) paths.push(join(PGSYSCONFDIR, "pg_service.conf"));
  for (const path of paths.filter(existsSync)) {
    const lines = readLines(path).map((line) => line.trim());
    const headerIndex = lines.indexOf(`[${service}]`);
    if (headerIndex >= 0) return parseServiceSection(lines.slice(headerIndex + 1), path);
  }
  throw new FdeError("data", `the service "${service}" is not defined in ${paths.join(" or ")}.`);
}

/** Returns the password of the first line of `passfile` whose first four fields match `fieldValues`. */
export function readStoredPassword(passfile: string | undefined, fieldValues: readonly string[]): string | undefined {
  const path = passfile || join(homedir(), ".pgpass");
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) return undefined;
  if (process.platform !== "win32" && stats.mode & GROUP_AND_OTHER_PERMISSIONS)
    throw new Error(`the password file ${path} has group or world access, expected mode 0600`);
  const unescapeField = (field = ""): string => field.replace(/\\(.)/g, "$1");
  for (const line of readLines(path)) {
    const [, ...fields] = PASSWORD_LINE_PATTERN.exec(line) ?? [];
    const isMatch = fieldValues.every(
      (value, index) => fields[index] === "*" || unescapeField(fields[index]) === value,
    );
    if (isMatch) return unescapeField(fields[4]);
  }
  return undefined;
}

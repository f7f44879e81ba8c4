import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DefinitionError } from "../../util/errors.ts";
import { createNonce } from "../../util/hash.ts";
import { TABLE_NAME } from "../table-name.ts";

export const ALIASES_FILE = "aliases.json";

const isTableName = (value: unknown): boolean => typeof value === "string" && TABLE_NAME.test(value);

export function readAliases(dir: string): Record<string, string> {
  const path = join(dir, ALIASES_FILE);
  if (!existsSync(path)) return {};
  const text = new TextDecoder().decode(readFileSync(path));
  try {
    const aliases = JSON.parse(text);
    if (Object.getPrototypeOf(aliases) === Object.prototype && Object.entries(aliases).flat().every(isTableName))
      return aliases;
  } catch {
    // The error below describes the expected content.
  }
  throw new DefinitionError([
    { file: ALIASES_FILE, message: 'it must map table names to table names, as in { "arr": "arr_v2" }.' },
  ]);
}

/** Replaces the file atomically, because a scheduler may be reading it. */
export function writeAliases(dir: string, aliases: Readonly<Record<string, string>>): void {
  const [path, tempPath] = [join(dir, ALIASES_FILE), join(dir, `.${createNonce()}`)];
  if (Object.keys(aliases).length === 0) {
    rmSync(path, { force: true });
    return;
  }
  writeFileSync(tempPath, `${JSON.stringify(aliases, Object.keys(aliases).sort(), 2)}\n`);
  renameSync(tempPath, path);
}

// What a call to `node:fs` can observe of a path.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { computeHash, hashJson } from "../../util/hash.ts";

export type FileAccess = "content" | "listing" | "existence";

const READERS: Readonly<Record<FileAccess, readonly string[]>> = {
  content: ["readFile", "open", "createReadStream", "openAsBlob", "stat", "lstat"],
  listing: ["readdir", "opendir"],
  existence: ["exists", "access"],
};

/** The functions of `node:fs` and `node:fs/promises` that read a path, by name. */
export const FILE_READERS: ReadonlyMap<string, FileAccess> = new Map(
  Object.entries(READERS).flatMap(([access, names]) =>
    names.flatMap((name) => [name, `${name}Sync`]).map((name) => [name, access as FileAccess] as const),
  ),
);

export const isWriteOnlyOpen = (functionName: string, flags: unknown): boolean =>
  /^open(Sync)?$/.test(functionName) && typeof flags === "string" && /^(w|a(?!.*\+))/.test(flags);

/** Converts `value` to a path. Returns undefined for anything else, such as a file descriptor. */
export function toPath(value: unknown): string | undefined {
  if (value instanceof URL) return value.protocol === "file:" ? fileURLToPath(value) : undefined;
  return typeof value === "string" || Buffer.isBuffer(value) ? String(value) : undefined;
}

/** Returns a digest or an error code, which is equal on every machine that has the same data at `path`. */
export function readFileState(path: string, access: FileAccess, recursive = false): string {
  try {
    const stats = statSync(path);
    if (stats.isFile()) return access === "content" ? computeHash(readFileSync(path)) : "file";
    if (!stats.isDirectory()) return "special";
    return access === "listing" ? hashJson(readdirSync(path, { recursive }).sort()) : "directory";
  } catch (error) {
    return String(Object(error).code);
  }
}

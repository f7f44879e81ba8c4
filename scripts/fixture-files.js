// File operations shared by the scripts that generate fixture lakes.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";

/** Removes each of `paths`, which are relative to `directory`, if it exists. */
export function removePaths(directory, paths) {
  for (const path of paths) rmSync(join(directory, path), { recursive: true, force: true });
}

export function printCommitCount(directory) {
  console.log(`${readdirSync(join(directory, "lake/_fde/log")).length} commits in ${directory}`);
}

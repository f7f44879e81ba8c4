// Locates the installed fde package.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export function findPackageDirectory(startDirectory = dirname(fileURLToPath(import.meta.url))): string {
  return existsSync(join(startDirectory, "package.json"))
    ? startDirectory
    : findPackageDirectory(dirname(startDirectory));
}

export const readPackageVersion = (): string =>
  JSON.parse(readFileSync(join(findPackageDirectory(), "package.json"), "utf8")).version;

// Records when this process first imported each package. Node keeps that copy, even if another is installed later.
import { getOrCreate } from "../../util/collections.ts";

const STATIC_IMPORT = /^(?:import|\} from) (?:.* )?"([^"]+)";$/gm;

const importTimes = new Map<string, number>();

const createKey = (dir: string, specifier: string): string => JSON.stringify([dir, specifier]);

/** `code` is a bundle of the project in `dir` that has just been imported. */
export function recordImportTimes(dir: string, code: string): void {
  for (const [, specifier = ""] of code.matchAll(STATIC_IMPORT))
    getOrCreate(importTimes, createKey(dir, specifier), Date.now);
}

export const getImportTime = (dir: string, specifier: string): number | undefined =>
  importTimes.get(createKey(dir, specifier));

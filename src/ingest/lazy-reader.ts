import type { Engine } from "../engine/engine.ts";
import type { FileReader } from "../readers/reader.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import { createLazy } from "../util/concurrency.ts";

/** Defers loading the file readers, which a run without new files does not need. */
export const createLazyReader = (engine: Engine, tempFiles: TempFiles): (() => Promise<FileReader>) =>
  createLazy(async () => new (await import("../readers/reader.ts")).FileReader(engine, tempFiles.directory));

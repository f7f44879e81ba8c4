// The caches in a project's `.fde/`. gc skips them: files are overwritten, objects are evicted above
// `cacheLimit`, and each process removes the temporary directories of those that have exited.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { getCacheDirectory, LOCAL_CACHE_FILES } from "../../storage/local-cache.ts";
import { STORE_SCHEMES } from "../../storage/registry.ts";
import { removeOrphanedDirectories } from "../../storage/temp-directory.ts";
import type { ManagedCache } from "./managed-cache.ts";

const defineMetadataCache = (path: string): ManagedCache => ({ root: "local", path, mayContainRowData: false });

const defineRowDataCache = (path: string, purgeDirectory: (directory: string) => void): ManagedCache => ({
  root: "local",
  path,
  mayContainRowData: true,
  async purge({ projectDirectory }) {
    purgeDirectory(join(getCacheDirectory(projectDirectory), path));
    return [];
  },
});

export const LOCAL_CACHES: readonly ManagedCache[] = [
  ...LOCAL_CACHE_FILES.map(defineMetadataCache),
  defineRowDataCache("tmp/", removeOrphanedDirectories),
  ...STORE_SCHEMES.flatMap((scheme) => [
    defineRowDataCache(`${scheme}/tmp/`, removeOrphanedDirectories),
    defineRowDataCache(`${scheme}/objects/`, (directory) => rmSync(directory, { recursive: true, force: true })),
    defineMetadataCache(`${scheme}/probed/`),
  ]),
];

// Finds the new parts of a job that has not committed all of its output.

import type { LandingFile } from "../../connectors/files/list.ts";
import { groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getDirectory, parsePartName } from "../file-names.ts";

/** A job that crashed leaves `_temporary` behind, so it only delays parts that are newer than this. */
const COMMIT_TIMEOUT_MS = 3_600_000;

/** Returns the paths of the `newFiles` that are recent parts, in a directory whose `_temporary` still has files. */
export async function findUncommittedParts(newFiles: readonly LandingFile[]): Promise<string[]> {
  const parts = newFiles.filter(({ path }) => parsePartName(path));
  const isRecent = ({ stored }: LandingFile): boolean => Date.now() - stored.modified < COMMIT_TIMEOUT_MS;
  const paths = await mapConcurrently(
    [...groupBy(parts, ({ path }) => getDirectory(path)).values()],
    8,
    async (files) => {
      const recentFile = files.find(isRecent);
      const pendingFiles = (await recentFile?.store.list(`${getDirectory(recentFile.stored.key)}_temporary/`)) ?? [];
      return pendingFiles.length > 0 ? files.map(({ path }) => path) : [];
    },
  );
  return paths.flat();
}

// Each run adds a result file for each table. gc merges the old files, so that the number it reads stays bounded.

import type { ObjectInfo, Store } from "../storage/store.ts";
import type { Grain } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { getKeyBasename } from "./keys.ts";
import { readResults, recordResults } from "./result-cache.ts";

export interface ResultCompaction {
  readonly expired: readonly ObjectInfo[];
  /** Writes the results in the `expired` files that are still usable. */
  readonly merge: () => Promise<unknown>;
}

/** Returns "day" for a month too: both have the same label format, and the grain is used only to format labels. */
const inferGrain = (label: string): Grain => (label === "all" ? "all" : label.includes("T") ? "hour" : "day");
/** Plans the compaction of `old`, keeping the results whose objects are among `staying`. */
export async function planResultCompaction(
  store: Store,
  oldFiles: readonly ObjectInfo[],
  retainedKeys: ReadonlySet<string>,
): Promise<ResultCompaction> {
  const files = await mapConcurrently(oldFiles, 16, async (file) => {
    const results = [...(await readResults(store, file.key))].filter(
      ([, { object }]) => !object || retainedKeys.has(object),
    );
    return { file, results, isUseful: results.some(([, { object }]) => object) };
  });
  const usefulFiles = files.filter(({ isUseful }) => isUseful);
  const filesByDirectory = [
    ...groupBy(usefulFiles, ({ file }) => file.key.slice(0, -getKeyBasename(file.key).length)).values(),
  ];
  // A file holds one result per period, so files that have different results for one period are not merged.
  const groups = filesByDirectory.flatMap((group) => {
    const results = group.flatMap((resultFile) => resultFile.results);
    const merged = new Map(results);
    return group.length > 1 && merged.size === results.length ? [{ group, merged }] : [];
  });
  return {
    expired: [...files.filter(({ isUseful }) => !isUseful), ...groups.flatMap(({ group }) => group)].map(
      ({ file }) => file,
    ),
    merge: () =>
      mapConcurrently(groups, 8, ({ group: [first], merged }) => {
        const [label = ""] = getKeyBasename(assertDefined(first, "first result file").file.key).split("_");
        const [, { version }] = assertDefined(first?.results[0], "first result");
        return recordResults(store, inferGrain(label), version, merged);
      }),
  };
}

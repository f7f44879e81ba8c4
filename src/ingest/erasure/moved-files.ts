// Recognizes delivered files at new paths before any file is stored, so that erasures apply to the files beside them.

import { fetchFile, type LandingFile, type SourceFileServices } from "../../connectors/files/list.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import { groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getErrorCode } from "../../util/errors.ts";
import { hasRecords } from "./targets.ts";

/** Returns a delivery, under its new path, for each listed file that has the bytes of one with records. */
export async function findMovedFiles(
  services: SourceFileServices,
  deliveries: readonly DeliveryEntry[],
  listings: ReadonlyMap<string, readonly LandingFile[]>,
): Promise<DeliveryEntry[]> {
  const knownPaths = new Set(deliveries.map(({ path }) => path));
  const deliveriesBySize = groupBy(deliveries.filter(hasRecords), ({ bytes }) => bytes);
  // A glob that has delivered before was examined then.
  const candidates = [...listings.values()]
    .filter((files) => !files.some(({ path }) => knownPaths.has(path)))
    .flatMap((files) => files.filter(({ stored }) => deliveriesBySize.has(stored.size)));
  const movedFiles = await mapConcurrently(candidates, 4, async (file) => {
    // Discovery reports an unreadable file.
    const fetched = await fetchFile(services, file).catch((error) =>
      getErrorCode(error) === "PERMISSION_DENIED" ? undefined : Promise.reject(error),
    );
    fetched?.discard();
    const original = deliveriesBySize.get(file.stored.size)?.find(({ hash }) => hash === fetched?.hash);
    return original ? [{ ...original, path: file.path }] : [];
  });
  return movedFiles.flat();
}

// Restores a corrupt or missing raw copy from a landing file.

import { rmSync } from "node:fs";
import { fetchFile, type LandingFile, listLandingFiles } from "../../connectors/files/list.ts";
import { createRedactionResolver, listInputReaders } from "../../ingest/erasure/filter.ts";
import { createRedactedCopy } from "../../ingest/load/local-files.ts";
import { parseKeyHash } from "../../lake/keys.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { getDeliveriesByRawKey } from "../../lake/verify.ts";
import { loadHead, type Session } from "../../pipeline/session.ts";
import { deduplicate, deduplicateBy } from "../../util/collections.ts";
import { createLazy, mapConcurrently } from "../../util/concurrency.ts";

/**
 * Restores each of `keys` for which a landing file, under any name, has the delivered bytes. Every erased record is
 * redacted from that file first, and the result is used only if it has the key's checksum.
 */
export async function restoreRawCopies(session: Session, head: Snapshot, keys: readonly string[]): Promise<string[]> {
  const { services, graph } = session;
  const { store } = services;
  const deliveries = await getDeliveriesByRawKey(head);
  const getRedactionSpec = createRedactionResolver(services, graph, await head.readLedger());
  const listFiles = createLazy(async () => {
    const sourceInputs = deduplicateBy(listInputReaders(services, graph), ({ glob }) => glob).filter(
      ({ pullSource }) => !pullSource,
    );
    return (await mapConcurrently(sourceInputs, 4, ({ glob }) => listLandingFiles(services, store, glob))).flat();
  });

  const restoreFromFile = async (key: string, delivery: DeliveryEntry, file: LandingFile): Promise<boolean> => {
    if ((await fetchFile(services, file).then(discardCopy)) !== delivery.hash) return false;
    const fetched = await fetchFile(services, file, { needsCopy: true });
    if (!fetched) return false;
    const tempFiles = [fetched.local];
    try {
      // The file's current path and the delivered path may belong to different tables.
      let candidate = { name: file.path, local: fetched.local, hash: fetched.hash };
      for (const path of deduplicate([delivery.path, file.path])) {
        const redaction = getRedactionSpec({ path, hash: delivery.hash });
        const result = redaction
          ? await createRedactedCopy(services, { ...candidate, name: path }, redaction)
          : candidate;
        if ("problem" in result) return false;
        tempFiles.push(result.local);
        candidate = result;
      }
      if (candidate.hash !== parseKeyHash(key)) return false;
      await store.adopt([{ path: candidate.local, key }]);
      return true;
    } finally {
      for (const path of tempFiles) rmSync(path, { force: true });
    }
  };

  const restoredKeys: string[] = [];
  for (const key of keys) {
    services.signal?.throwIfAborted();
    const delivery = deliveries.get(key);
    if (!delivery) continue;
    const candidates = (await listFiles()).filter(({ stored }) => stored.size === delivery.bytes);
    const isSamePath = ({ path }: LandingFile): number => Number(path === delivery.path);
    for (const file of candidates.sort((a, b) => isSamePath(b) - isSamePath(a))) {
      if (!(await restoreFromFile(key, delivery, file))) continue;
      restoredKeys.push(key);
      break;
    }
  }
  if (restoredKeys.length === 0) return [];
  // A concurrent erasure may have replaced and deleted one of these keys in the meantime.
  const currentDeliveries = await getDeliveriesByRawKey(await loadHead(session));
  await store.delete(restoredKeys.filter((key) => !currentDeliveries.has(key)));
  return restoredKeys;
}

function discardCopy(fetched: Awaited<ReturnType<typeof fetchFile>>): string | undefined {
  fetched?.discard();
  return fetched?.hash;
}

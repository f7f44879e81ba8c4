// Recognizes a delivered file after it has been compressed or decompressed.

import type { DeliveryEntry } from "../../lake/ledger.ts";
import { deduplicateBy, getOrCreate, groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getDirectory, getFileName, hasCompressionExtension, stripCompressionExtension } from "../file-names.ts";
import { type ContentServices, type FileVersion, hashContents } from "./file-contents.ts";

/** Limits how many compressed files are decompressed to identify one new file. */
const MAX_CANDIDATES = 4;

/** Returns the file name without its compression extension and its rotation suffix: `app.log` for `app.log.2.gz`. */
const getBaseName = ({ path }: FileVersion): string =>
  stripCompressionExtension(getFileName(path)).replace(/(?<=\.[a-z]+)[.-][\d-]+$/i, "");

const getCodec = ({ path }: FileVersion): string => path.slice(stripCompressionExtension(path).length);

/**
 * Returns, by hash, the identity hash of each file whose decompressed contents another delivery has. A file is
 * decompressed only if another has the same base name and a different compression extension.
 */
export async function findEquivalentHashes(
  services: ContentServices,
  deliveries: readonly DeliveryEntry[],
  newVersions: readonly FileVersion[],
): Promise<Map<string, string>> {
  const equivalentHashes = new Map(
    deliveries.flatMap(({ hash, equivalentHash }) => (equivalentHash ? [[hash, equivalentHash] as const] : [])),
  );
  if (newVersions.length === 0) return equivalentHashes;
  const knownHashes = new Set(deliveries.map(({ hash }) => hash));
  const contentHashes = new Map<string, Promise<string | undefined>>();
  const getContentHash = async (entry: FileVersion): Promise<string | undefined> =>
    hasCompressionExtension(entry.path)
      ? getOrCreate(contentHashes, entry.hash, () => hashContents(services, entry))
      : entry.hash;
  const newBaseNames = new Set(newVersions.map(getBaseName));
  const relatedDeliveries = deliveries.filter((entry) => newBaseNames.has(getBaseName(entry)));
  const newVersionSet = new Set(newVersions);

  const identifyGroup = async (group: readonly FileVersion[]): Promise<void> => {
    if (new Set(group.map(getCodec)).size < 2) return;
    // Each new file is compared with those before it, so uncompressed files come first: their hashes cost nothing.
    const newEntries = group
      .filter((entry) => newVersionSet.has(entry))
      .sort((a, b) => getCodec(a).length - getCodec(b).length);
    const identities = new Map<string, string>();
    const compressedByDirectory = new Map<string, FileVersion[]>();
    const registerEntry = (entry: FileVersion): void => {
      if (getCodec(entry)) getOrCreate(compressedByDirectory, getDirectory(entry.path), () => []).push(entry);
      else identities.set(entry.hash, equivalentHashes.get(entry.hash) ?? entry.hash);
    };
    const findIdentity = async (entry: FileVersion): Promise<string | undefined> => {
      const contentHash = await getContentHash(entry);
      if (contentHash === undefined || identities.has(contentHash)) return contentHash && identities.get(contentHash);
      const siblings = compressedByDirectory.get(getDirectory(entry.path)) ?? [];
      const candidates = deduplicateBy(
        siblings.filter((other) => getCodec(other) !== getCodec(entry)),
        ({ hash }) => hash,
      );
      for (const other of candidates.slice(-MAX_CANDIDATES))
        if ((await getContentHash(other)) === contentHash) return equivalentHashes.get(other.hash) ?? other.hash;
      return undefined;
    };
    for (const entry of group) if (!newVersionSet.has(entry)) registerEntry(entry);
    for (const entry of newEntries) {
      // All entries with one hash have one identity, so a hash that the ledger has keeps its own.
      const identity = knownHashes.has(entry.hash) ? undefined : await findIdentity(entry);
      if (identity && identity !== entry.hash) equivalentHashes.set(entry.hash, identity);
      registerEntry(entry);
    }
  };
  await mapConcurrently([...groupBy([...relatedDeliveries, ...newVersions], getBaseName).values()], 4, identifyGroup);
  return equivalentHashes;
}

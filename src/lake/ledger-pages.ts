// Reads and writes the ledger, which is stored as a list of pages.

import type { DocumentReader, Pack, Ref } from "./documents.ts";
import type { LedgerEntry } from "./ledger.ts";
import { decodeLedgerEntry, encodeLedgerEntry } from "./ledger-codec.ts";
import type { StoredLedgerPage } from "./stored-ledger.ts";

export type LedgerRefs = readonly Ref<StoredLedgerPage>[];

/** A commit rewrites only the last page. */
const PAGE_SIZE = 256;

const readStoredEntries = async (read: DocumentReader, refs: LedgerRefs): Promise<StoredLedgerPage> =>
  (await Promise.all(refs.map((ref) => read(ref)))).flat();

export const readLedger = async (read: DocumentReader, refs: LedgerRefs): Promise<LedgerEntry[]> =>
  (await readStoredEntries(read, refs)).map(decodeLedgerEntry);

export async function extendLedger(
  read: DocumentReader,
  refs: LedgerRefs,
  newEntries: readonly LedgerEntry[],
  pack: Pack,
) {
  if (newEntries.length === 0) return refs;
  const pages = refs.slice(0, -1);
  const tail = [...(await readStoredEntries(read, refs.slice(-1))), ...newEntries.map(encodeLedgerEntry)];
  for (let pageStart = 0; pageStart < tail.length; pageStart += PAGE_SIZE)
    pages.push(pack.add(tail.slice(pageStart, pageStart + PAGE_SIZE)));
  return pages;
}

/** Removes the entries of `branch`. The pages before its first entry are not rewritten. */
export async function removeBranchEntries(read: DocumentReader, refs: LedgerRefs, branch: string, pack: Pack) {
  const pages = await Promise.all(refs.map((ref) => readLedger(read, [ref])));
  const firstPageIndex = pages.findIndex((page) => page.some((entry) => entry.branch === branch));
  if (firstPageIndex < 0) return refs;
  const remainingEntries = pages
    .slice(firstPageIndex)
    .flat()
    .filter((entry) => entry.branch !== branch);
  return [...refs.slice(0, firstPageIndex), ...(await extendLedger(read, [], remainingEntries, pack))];
}

// Records an erasure and replaces the affected deliveries in one commit, so that no writer sees only one of the two.

import { copyFileSync } from "node:fs";
import { redactCursor } from "../../ingest/erasure/cursor.ts";
import { extendTombstones } from "../../ingest/erasure/tombstones.ts";
import { createPack } from "../../lake/documents.ts";
import { createRawKey } from "../../lake/keys.ts";
import type { LedgerEntry } from "../../lake/ledger.ts";
import { encodeLedgerEntry } from "../../lake/ledger-codec.ts";
import { extendLedger } from "../../lake/ledger-pages.ts";
import type { PendingCommit, Snapshot } from "../../lake/snapshot.ts";
import type { LocalFile } from "../../readers/file-spec.ts";
import { createTempPath } from "../../storage/temp-directory.ts";
import { hashJson } from "../../util/hash.ts";
import type { SearchResult } from "./search.ts";

/** Hashes the stored form, which does not depend on the order in which the properties were set. */
const hashEntry = (entry: LedgerEntry | undefined): string => hashJson([entry && encodeLedgerEntry(entry)]);

export async function recordErasure(
  head: Snapshot,
  { erasure, existingErasure, hits }: SearchResult,
): Promise<PendingCommit | undefined> {
  const stagedFiles: { path: string; key: string }[] = [];
  // Each attempt stores its own copy, since gc may delete the copy of an attempt that lost a commit conflict.
  const stageFile = ({ local, hash }: LocalFile): string => {
    const file = { path: createTempPath(head.store.scratch), key: createRawKey(hash) };
    copyFileSync(local, file.path);
    stagedFiles.push(file);
    return file.key;
  };
  const replacements = new Map<LedgerEntry | undefined, LedgerEntry>([[existingErasure, erasure]]);
  for (const { deliveries, result, emptyFile } of hits) {
    const replacementFile = "problem" in result ? emptyFile : result;
    // A file without a raw copy is redacted each time it is read.
    const raw =
      replacementFile && (emptyFile || deliveries.some(({ raw }) => raw)) ? stageFile(replacementFile) : undefined;
    for (const entry of deliveries) {
      const tombstones = replacementFile && extendTombstones(entry.tombstones, replacementFile.tombstones);
      replacements.set(entry, { ...entry, raw, tombstones, dropped: replacementFile ? undefined : true });
    }
  }
  const ledgerEntries = await head.readFullLedger();
  for (const entry of ledgerEntries) {
    const current = replacements.get(entry) ?? entry;
    if (current.kind !== "delivery" || !current.cursor) continue;
    const cursor = redactCursor(current.cursor, [erasure]);
    if (cursor !== current.cursor) replacements.set(entry, { ...current, cursor });
  }
  if ([...replacements].every(([previous, next]) => hashEntry(previous) === hashEntry(next))) return undefined;
  if (stagedFiles.length > 0) await head.store.adopt(stagedFiles);
  const entries = [
    ...ledgerEntries.map((entry) => replacements.get(entry) ?? entry),
    ...(existingErasure ? [] : [erasure]),
  ];
  const pack = createPack();
  const ledger = await extendLedger(head.read, [], entries, pack);
  return { command: `erase ${erasure.column}`, pack, root: { ...head.root, ledger }, changes: [] };
}

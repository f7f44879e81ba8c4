// Builds an erasure's ledger entry.

import { isNamed } from "../../ingest/erasure/matcher.ts";
import { createErasureSource, type InputReader } from "../../ingest/erasure/source.ts";
import { TargetResolver } from "../../ingest/erasure/targets.ts";
import { type ErasureSource, encodeErasureSource } from "../../lake/erasure-source.ts";
import { type Erasure, type LedgerEntry, listErasures } from "../../lake/ledger.ts";
import { deduplicate, deduplicateBy } from "../../util/collections.ts";
import { computeHash } from "../../util/hash.ts";
import type { ErasureSubject } from "./subject.ts";

export function addSources(erasure: Erasure, added: readonly ErasureSource[]): Erasure {
  const sources = deduplicateBy([...(erasure.sources ?? []), ...added], (source) =>
    JSON.stringify(encodeErasureSource(source)),
  );
  return { ...erasure, sources, globs: deduplicate([...erasure.globs, ...added.map(({ glob }) => glob)]).sort() };
}

/** Returns the entry for `subject`, and the entry that it replaces if the same value has been erased before. */
export function buildErasureEntry(
  ledger: readonly LedgerEntry[],
  readers: readonly InputReader[],
  { name, scoped, matches, textsByType }: ErasureSubject,
  newSalt: string,
) {
  const columnErasures = listErasures(ledger).filter(({ column }) => isNamed(column)({ name }));
  // Uses one salt per column, so that a row is hashed once regardless of the number of erasures.
  const salt = columnErasures[0]?.salt ?? newSalt;
  const hashes = Object.fromEntries(textsByType.map(([type, text]) => [type, computeHash(salt + text)]));
  const namedSources = matches.map(({ reader, column }) => createErasureSource(reader, column));
  const hasSameScope = (entry: Erasure): boolean =>
    entry.scoped === scoped &&
    (!scoped || Boolean(entry.sources?.some(({ table }) => table === namedSources[0]?.table)));
  const existingErasure = columnErasures.find(
    (entry) => entry.salt === salt && entry.hashes.VARCHAR === hashes.VARCHAR && hasSameScope(entry),
  );
  const baseEntry = existingErasure ?? { kind: "erasure", path: "", at: new Date().toISOString(), globs: [] };
  const namedErasure = addSources(
    { ...baseEntry, column: name, scoped, salt, hashes: { ...existingErasure?.hashes, ...hashes } },
    namedSources,
  );
  // Other tables may read the same field under another name.
  const resolver = new TargetResolver([namedErasure], ledger);
  const followedSources = readers.flatMap((reader) => {
    const erased = resolver.resolveTargets([reader]).targets.find(({ spec }) => spec === reader.spec)?.erased ?? [];
    const columns = reader.spec.columns.filter((column) => erased.some((value) => isNamed(value.column)(column)));
    return columns.map((column) => createErasureSource(reader, column));
  });
  return { erasure: addSources(namedErasure, followedSources), existingErasure };
}

// Finds the source inputs whose files have the erased value in a field that their table does not declare.

import { rmSync } from "node:fs";
import type { SourceColumn } from "../../graph/types.ts";
import type { SourceReader } from "../../ingest/erasure/filter.ts";
import { createErasureSource, isPositional } from "../../ingest/erasure/source.ts";
import type { RedactionTarget } from "../../ingest/erasure/targets.ts";
import { TargetResolver } from "../../ingest/erasure/targets.ts";
import { createRedactedCopy, withLocalDeliveries } from "../../ingest/load/local-files.ts";
import type { ErasureSource } from "../../lake/erasure-source.ts";
import { type DeliveryEntry, type Erasure, getContentHash, type LedgerEntry } from "../../lake/ledger.ts";
import type { Session } from "../../pipeline/session.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";

/** Returns false if the file cannot be read, since nothing then shows that it has the field. */
function hasMatchingRecords({ services }: Session, delivery: DeliveryEntry, target: RedactionTarget): Promise<boolean> {
  services.signal?.throwIfAborted();
  const content = { path: delivery.path, raw: delivery.raw, hash: getContentHash(delivery) };
  return withLocalDeliveries(services, [content], async ([file]) => {
    const redaction = { targets: [target], periodAssignments: [] };
    const result = await createRedactedCopy(services, assertDefined(file, "local delivery file"), redaction);
    if ("problem" in result) return Boolean(result.changesOtherRows);
    if (result.records > 0) rmSync(result.local);
    return result.records > 0;
  }).catch((error) => (hasErrorKind(error, "data") ? false : Promise.reject(error)));
}

/** `template` supplies the type and formats with which the field is read. */
export async function findUndeclaredSources(
  session: Session,
  readers: readonly SourceReader[],
  ledger: readonly LedgerEntry[],
  erasure: Erasure,
  template: SourceColumn,
): Promise<ErasureSource[]> {
  if (erasure.scoped) return [];
  const resolver = new TargetResolver([erasure], ledger);
  const deliveries = ledger.filter((entry) => entry.kind === "delivery").filter(({ dropped }) => !dropped);
  const column = {
    ...template,
    name: erasure.column,
    fields: [erasure.column],
    sql: undefined,
    from: undefined,
    optional: true,
  };
  const sources = await mapConcurrently(readers, 4, async (reader) => {
    const { spec, match } = reader;
    if (isPositional(spec) || resolver.resolveTargets([reader]).targets.length > 0) return [];
    const source = createErasureSource({ ...reader, spec: { ...spec, columns: [...spec.columns, column] } }, column);
    const target = { spec: { ...spec, columns: source.columns }, erased: [erasure] };
    const inputDeliveries = deliveries.filter(({ path }) => match(path));
    for (const delivery of deduplicateBy(inputDeliveries, getContentHash))
      if (await hasMatchingRecords(session, delivery, target)) return [{ ...source, undeclared: true as const }];
    return [];
  });
  return sources.flat();
}

// Replaces a delivery that has no raw copy and whose landing file is gone, using its cached profiles.

import { createContentResolver, createReaderLister, type SourceReader } from "../../ingest/erasure/filter.ts";
import { createEmptyFile } from "../../ingest/erasure/redact.ts";
import { createAssignmentMarker, getAssignmentKey, mergeTombstones } from "../../ingest/erasure/tombstones.ts";
import { loadProfiles } from "../../ingest/profile/profile-cache.ts";
import type { DeliveryEntry, LedgerEntry, PeriodTombstone } from "../../lake/ledger.ts";
import type { Session } from "../../pipeline/session.ts";
import type { LocalFile } from "../../readers/file-spec.ts";
import { formatPeriod } from "../../time/period.ts";
import { FdeError, hasErrorKind } from "../../util/errors.ts";

async function loadCachedProfile(
  { services, graph }: Session,
  reader: SourceReader,
  ledger: readonly LedgerEntry[],
  delivery: DeliveryEntry,
) {
  const content = createContentResolver(
    services,
    reader,
    reader.inputIndex,
    ledger,
    createReaderLister(services, graph),
  )(delivery);
  const profiles = await loadProfiles(services, reader.table, reader.inputIndex, [{ ...delivery, ...content }]).catch(
    (error) => (hasErrorKind(error, "data") ? undefined : Promise.reject(error)),
  );
  return profiles?.get(content.hash);
}

/**
 * Returns an empty file that covers the periods of `delivery`, so that what it superseded stays hidden. Throws if the
 * precedence of a snapshot cannot be determined without its rows.
 */
export async function replaceMissingFile(
  session: Session,
  readers: readonly SourceReader[],
  ledger: readonly LedgerEntry[],
  delivery: DeliveryEntry,
): Promise<LocalFile> {
  const tombstones: PeriodTombstone[] = [];
  for (const reader of readers) {
    const { table, periodAssignments } = reader;
    for (const assignment of periodAssignments) {
      const profile = await loadCachedProfile(session, reader, ledger, delivery);
      if (table.mergeStrategy === "latest" && (!profile || assignment.order.length > 0))
        throw new FdeError(
          "data",
          `Erasure aborted: ${delivery.path} is missing or has changed, and has no raw copy, so it is unknown which snapshots of "${table.name}" it supersedes. Restore the file, run "fde run" if it has a new version, or remove it with "fde retract".`,
        );
      tombstones.push(createAssignmentMarker(assignment));
      const by = getAssignmentKey(assignment);
      for (const [period] of profile?.periods ?? [])
        tombstones.push({
          by,
          period: formatPeriod(table.grain === "hour" ? "hour" : "day", period),
          order: [],
          emptied: true,
        });
    }
  }
  return { ...(await createEmptyFile(session.services, delivery.path)), tombstones: mergeTombstones(tombstones) };
}

// Removes the erased records from their copies outside the lake's current files: destinations, and old object versions.

import { resolveRealDirectory } from "../../connectors/files/file-guard.ts";
import { createPartitionFileTest, parseFileLayout } from "../../connectors/files/file-layout.ts";
import type { ToFiles } from "../../definition/destination-kinds/files.ts";
import { listDestinations } from "../../definition/loader/destinations.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import type { Finding } from "../../lake/verify.ts";
import { type DestinationReport, type ExportReport, withDestinationSync } from "../../pipeline/destinations.ts";
import type { Session } from "../../pipeline/session.ts";
import { LIVE_VIEWS_KEY, VIEWS_KEY } from "../../publish/hive.ts";
import { openStore } from "../../storage/registry.ts";
import { parsePartitionPath } from "../../time/period.ts";
import { FdeError } from "../../util/errors.ts";

/** Converts the failure of `action` to a finding, so that the other locations are still processed. */
async function collectFindings({ services }: Session, where: string, action: () => Promise<void>): Promise<Finding[]> {
  try {
    await action();
    return [];
  } catch (error) {
    services.signal?.throwIfAborted();
    if (!(error instanceof FdeError)) throw error;
    return [{ where, message: error.message }];
  }
}

async function deleteDestinationVersions({ services, graph }: Session, destination: ToFiles): Promise<void> {
  const layout = parseFileLayout(destination);
  const storeOptions = { ...graph.config, cacheDir: services.tempFiles.directory, cacheBytes: 0 };
  const store = await openStore(resolveRealDirectory(services.dir, layout.base), storeOptions);
  try {
    await store.deleteOldVersions?.(createPartitionFileTest(layout));
  } finally {
    await store.close();
  }
}

/** Sends every destination its changes, and deletes the old versions of its files. */
export async function eraseFromDestinations(
  session: Session,
): Promise<{ sent: readonly DestinationReport[]; findings: Finding[] }> {
  const emptyReport: ExportReport = { ok: true, problems: [], notes: [] };
  const { sent = [], problems, notes } = await withDestinationSync(session, emptyReport);
  const findings = problems.map(({ table, message }) => ({ where: table, message }));
  // A note means that the sync was skipped, which matters only if this lake has ever sent anything.
  if (notes.length > 0) {
    const hasSent = (await session.services.store.list(KEY_PREFIXES.syncStates)).length > 0;
    return {
      sent,
      findings: [...findings, ...(hasSent ? notes : []).map((message) => ({ where: "destinations", message }))],
    };
  }
  for (const { name, destination } of await listDestinations(session.loaded)) {
    // A destination that failed may belong to another lake.
    if (destination.kind !== "toFiles" || problems.some(({ table }) => table === name)) continue;
    findings.push(...(await collectFindings(session, name, () => deleteDestinationVersions(session, destination))));
  }
  return { sent, findings };
}

/** Returns true for the lake's own files, and for the published partitions of any table, including a dropped one. */
function isLakeKey(key: string): boolean {
  const partitionPath = /^[^/]+\/(.*)data\.parquet$/.exec(key)?.[1];
  return (
    key.startsWith("_fde/") ||
    key === VIEWS_KEY ||
    key === LIVE_VIEWS_KEY ||
    (partitionPath !== undefined && parsePartitionPath(partitionPath) !== undefined)
  );
}

/** Deletes the old versions of the lake's files. Other keys under its prefix, such as landing files, keep theirs. */
export function deleteLakeVersions(session: Session): Promise<Finding[]> {
  const { store } = session.services;
  return collectFindings(session, "old versions", async () => store.deleteOldVersions?.(isLakeKey));
}

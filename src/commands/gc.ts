// Deletes the files that no commit in the retention period needs, and the run history from before that period.

import { MAIN_BRANCH } from "../lake/log.ts";
import { listExpiredRuns } from "../lake/runs.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { loadHead, type Session } from "../pipeline/session.ts";
import { commitAndPublish } from "../pipeline/transaction.ts";
import { findExpiredTableFiles } from "../publish/maintenance.ts";
import { DURATION_PATTERN, parseDuration, toMilliseconds } from "../time/duration.ts";
import { sumBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { findLakeAndCacheGarbage } from "./caches/registry.ts";

export interface GcOptions {
  /** How far back commits stay readable, such as `"7d"`. The default is the config's. */
  readonly retention?: string | undefined;
  readonly dryRun?: boolean | undefined;
}

export interface Collected {
  readonly commit: number | null;
  readonly dryRun: boolean;
  /** The oldest commit that can still be read. */
  readonly oldest: number;
  readonly files: number;
  readonly bytes: number;
}

export async function runGc(
  session: Session,
  { retention = session.graph.config.retention, dryRun = false }: GcOptions,
): Promise<Collected> {
  if (session.branch !== MAIN_BRANCH) throwUsageError("gc applies to the whole lake, so it takes no --branch.");
  if (!DURATION_PATTERN.test(retention))
    throwUsageError(`--retention must be a duration such as 7d or 12h, but is "${retention}".`);
  // Uses the system clock, not `--now`, because commits and files are timestamped by it.
  const getCutoff = (): number => Date.now() - toMilliseconds(parseDuration(retention));
  const findGarbage = (head: Snapshot) => findLakeAndCacheGarbage(head, session.graph.tables, getCutoff());
  const { store, checksums, signal } = session.services;
  const { oldest, commit, compactCaches, ...garbage } = dryRun
    ? { ...(await findGarbage(await loadHead(session))), commit: undefined }
    : await commitAndPublish(session, findGarbage);
  const retentionCutoff = { oldest, pendingDeletes: new Set(garbage.files.map(({ key }) => key)) };
  const expiredTableFiles = await findExpiredTableFiles(
    store,
    { config: session.graph.config, checksums, signal },
    retentionCutoff,
    dryRun,
  );
  const files = [...expiredTableFiles, ...garbage.files, ...(await listExpiredRuns(store, getCutoff()))];
  if (!dryRun) await compactCaches().then(() => store.delete(files.map(({ key }) => key)));
  return { commit: commit?.seq ?? null, dryRun, oldest, files: files.length, bytes: sumBy(files, ({ size }) => size) };
}

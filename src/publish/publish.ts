import { checkPublishable } from "../graph/table-format-types.ts";
import type { Table } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import type { PartitionChange } from "../lake/changes.ts";
import { type Commit, MAIN_BRANCH, readCommit, readHead } from "../lake/log.ts";
import { loadHeadSnapshot, loadSnapshot, type PendingCommit, type Snapshot } from "../lake/snapshot.ts";
import { buildViewsScript, loadScriptViews } from "../query/script.ts";
import { getLatestName } from "../query/views.ts";
import { FdeError, getErrorMessage, throwUsageError } from "../util/errors.ts";
import { formatList } from "../util/format.ts";
import { hasMainBranch, type PublishFormats, readPublishFormats, recordFormats } from "./enabled-formats.ts";
import { LIVE_VIEWS_KEY, listHiveFiles, publishHiveFiles, VIEWS_KEY } from "./hive.ts";
import { type Lease, writeIntent } from "./intents.ts";
import { createLatestChange, filterLatestChanged } from "./latest.ts";
import type { LatestFileContext } from "./latest-file.ts";
import { buildLiveScript } from "./live-script.ts";
import { listAllPublishedTables, listPublishedTables, type PublishedTable } from "./locations.ts";
import { type PublishPlan, type PublishWork, planPublish, type Repairs } from "./plan-publish.ts";

export interface PublishContext extends LatestFileContext, Partial<Services<"onProgress" | "dir">> {
  /** The project's tables, if the commit may contain partitions that were built from them. */
  readonly definedTables?: readonly Table[] | undefined;
}

const listLatestChanges = (formats: PublishFormats, tables: readonly string[]): PartitionChange[] =>
  formats.includes("hive") ? tables.map(createLatestChange) : [];

/**
 * Publishes the head, and repeats until the head has not moved meanwhile, so that no older file replaces a newer one.
 */
async function publishHead(
  base: Snapshot,
  firstCommit: Commit | undefined,
  publisher: PublishContext,
  work: PublishWork,
  lease: Lease,
) {
  const { store } = base;
  const { formats, changes, changedTables, needsFullScan } = work;
  const beforeWrite = (): Promise<void> => {
    publisher.signal?.throwIfAborted();
    return lease.renew();
  };
  const publishSnapshot = async (commit: Commit): Promise<void> => {
    const snapshot = await loadSnapshot(store, commit, MAIN_BRANCH, base.read);
    // A repetition may have to undo what the previous one wrote.
    const latestTables =
      commit === firstCommit ? await filterLatestChanged(base, snapshot, changedTables) : changedTables;
    const views = await loadScriptViews(snapshot, publisher.dir);
    // It precedes the Hive files, so that a loaded view fails before it can read a column of another type.
    await beforeWrite();
    await store.put(LIVE_VIEWS_KEY, buildLiveScript(store.url, views, formats));
    const hiveChanges = [...changes, ...listLatestChanges(formats, latestTables)];
    const hasAllObjects = await publishHiveFiles(
      snapshot,
      publisher,
      hiveChanges,
      formats.includes("hive"),
      (done, total) => {
        publisher.onProgress?.({ step: "publishing", done, total });
        return beforeWrite();
      },
    );
    await lease.renew();
    await store.put(VIEWS_KEY, buildViewsScript(store.url, views, "filename"));
    if (!hasAllObjects)
      throw new FdeError("system", `An object of commit ${commit.seq} does not exist. Run "fde verify".`, {
        code: "OBJECT_NOT_FOUND",
      });
    const publishedTables = needsFullScan
      ? await listAllPublishedTables(snapshot, formats)
      : listPublishedTables(formats, [...changedTables, ...latestTables.map(getLatestName)]);
    const job = { ...publisher, store, formats, publishedTables, beforeWrite };
    if (publishedTables.length === 0) return;
    const { publishTables } = await import("./table-format/index.ts");
    await publishTables(job, snapshot, commit !== firstCommit);
  };
  for (let head = firstCommit; head; head = await readHead(store)) {
    // Once a commit is no longer the head, gc may delete its files while they are being published.
    const failure = await publishSnapshot(head).catch((error: unknown) => ({ error }));
    publisher.signal?.throwIfAborted();
    if (await readCommit(store, head.seq + 1)) continue;
    if (failure) throw failure.error;
    break;
  }
}

/** Publishing work whose intent is in the lake. It must be passed to `publishCommit` or `cancelPublish`. */
export interface PendingPublish extends Pick<PublishPlan, "abandonedIntentKeys" | "outdatedFormatListing"> {
  readonly base: Snapshot;
  readonly publisher: PublishContext;
  readonly work: PublishWork;
  readonly lease: Lease;
  readonly corruptTables: readonly PublishedTable[];
}

const formatUnpublishCommand = (formats: PublishFormats): string => `"fde unpublish ${formats.join(" ")}"`;

/** The compiler checks column types only against the config's formats, so this checks `unlistedFormats`. */
function assertPublishable(tables: readonly Table[], unlistedFormats: PublishFormats): void {
  for (const format of unlistedFormats) {
    for (const table of tables) {
      try {
        checkPublishable(table, [format]);
      } catch (error) {
        throwUsageError(
          `${table.name}: ${getErrorMessage(error)} The lake publishes "${format}" until you run ${formatUnpublishCommand([format])}.`,
        );
      }
    }
  }
}

function buildPublishNotes({ unlistedFormats, restoredPaths }: PublishPlan): string[] {
  const quotedFormats = unlistedFormats.map((format) => `"${format}"`);
  const formatNote = `The lake also publishes ${formatList(quotedFormats, "and")}, which the config's publish omits. Add it there, or run ${formatUnpublishCommand(unlistedFormats)}.`;
  return [
    ...(unlistedFormats.length > 0 ? [formatNote] : []),
    ...restoredPaths.map((path) => `${path} was missing from the lake, and has been published again.`),
  ];
}

/**
 * Writes the intent to publish `pendingCommit`, `repairs`, deleted directories and the unfinished work of earlier runs.
 * It must be called before `pendingCommit` is written. `pendingPublish` is undefined if there is nothing to publish.
 */
export async function beginPublish(
  base: Snapshot,
  publisher: PublishContext,
  pendingCommit: PendingCommit | undefined,
  repairs?: Repairs,
): Promise<Omit<CommitResult, "commit">> {
  const { config, dir, definedTables = [] } = publisher;
  const plan = await planPublish(
    base,
    { configFormats: config.publish, projectDirectory: dir },
    pendingCommit,
    repairs,
  );
  const { work, abandonedIntentKeys, outdatedFormatListing, unlistedFormats } = plan;
  const publishNotes = buildPublishNotes(plan);
  if (!work) return { pendingPublish: undefined, publishNotes };
  assertPublishable(
    definedTables.filter(({ name }) => work.changedTables.includes(name)),
    unlistedFormats,
  );
  // Main without a marker means Hive, so the marker precedes main's first commit. There is nothing to publish yet.
  const isRecordedEarly = outdatedFormatListing !== undefined && !hasMainBranch(base);
  if (isRecordedEarly) await recordFormats(base.store, outdatedFormatListing, work.formats);
  const pendingPublish = {
    base,
    publisher,
    work,
    abandonedIntentKeys,
    outdatedFormatListing: isRecordedEarly ? undefined : outdatedFormatListing,
    corruptTables: repairs?.corruptTables ?? [],
    lease: await writeIntent(base.store, [...work.changes, ...listLatestChanges(work.formats, work.changedTables)]),
  };
  return { pendingPublish, publishNotes };
}

/** Deletes the intent of a pending commit that was not written. */
export async function cancelPublish({ lease }: PendingPublish): Promise<void> {
  await lease.complete([]).finally(lease.release);
}

export interface CommitResult {
  /** Undefined if there was nothing to commit. */
  readonly commit: Commit | undefined;
  readonly pendingPublish: PendingPublish | undefined;
  readonly publishNotes: readonly string[];
}

/**
 * Publishes everything again if another writer has added or removed a format since `pendingPublish` was planned. That
 * writer records the format before it reads the head, and this one commits before it reads the formats, so at least one
 * of them publishes the commit in the new formats.
 */
async function applyConcurrentFormatChange({ base, publisher, work }: PendingPublish) {
  if ((await readPublishFormats(base)).join() === work.formats.join()) return;
  const head = await loadHeadSnapshot(base.store);
  const formats = await readPublishFormats(head);
  const hiveFiles = await listHiveFiles(head, Object.keys(head.tables), formats.includes("hive"));
  const changes = hiveFiles.flatMap(({ change }) => change ?? []);
  await publishRepairs(head, { ...publisher, config: { ...publisher.config, publish: formats } }, { changes });
}

/**
 * Brings the Hive directories, `views.sql` and the Iceberg and Delta tables up to the head, then deletes the intent.
 */
export async function publishCommit({ commit, pendingPublish }: Omit<CommitResult, "publishNotes">): Promise<void> {
  if (!pendingPublish) return;
  const { base, publisher, work, lease, outdatedFormatListing, corruptTables } = pendingPublish;
  const { store } = base;
  try {
    if (outdatedFormatListing) await recordFormats(store, outdatedFormatListing, work.formats);
    if (corruptTables.length > 0) {
      const { removeTables } = await import("./table-format/index.ts");
      await removeTables({ ...publisher, store, formats: work.formats, publishedTables: corruptTables });
    }
    await publishHead(base, commit ?? (await readHead(store)), publisher, work, lease);
    if (commit && hasMainBranch(base)) await applyConcurrentFormatChange(pendingPublish);
    await lease.complete(pendingPublish.abandonedIntentKeys);
  } finally {
    lease.release();
  }
}

/** Publishes `repairs`, `views.sql` and every Iceberg and Delta table again, from the head. */
export async function publishRepairs(base: Snapshot, publisher: PublishContext, repairs: Repairs): Promise<void> {
  await publishCommit({ commit: undefined, ...(await beginPublish(base, publisher, undefined, repairs)) });
}

export const republishTables = (
  base: Snapshot,
  publisher: PublishContext,
  changes: readonly PartitionChange[],
  corruptTables: readonly PublishedTable[] = [],
): Promise<void> => publishRepairs(base, publisher, { changes, corruptTables });

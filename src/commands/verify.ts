// Checks the files of a lake against the metadata of its head commit.

import { parseOwnerName } from "../graph/types.ts";
import { createDocumentReader } from "../lake/documents.ts";
import { listErasures } from "../lake/ledger.ts";
import { findLogGap, MAIN_BRANCH } from "../lake/log.ts";
import { loadHeadSnapshot, type Snapshot } from "../lake/snapshot.ts";
import {
  checkRawCopy,
  type Finding,
  findObjectError,
  getDeliveriesByRawKey,
  listObjects,
  type StoredObject,
} from "../lake/verify.ts";
import type { BackfillOptions } from "../pipeline/run-options.ts";
import { loadExistingHead, type Session } from "../pipeline/session.ts";
import { readPublishFormats } from "../publish/enabled-formats.ts";
import { getPublishedKey } from "../publish/hive.ts";
import { checkTables } from "../publish/maintenance.ts";
import { republishTables } from "../publish/publish.ts";
import { checkHiveFiles, checkViews, isLatestPublished, type Mismatch, REPAIR_ADVICE } from "../publish/verify.ts";
import { parseLatestName } from "../query/views.ts";
import { formatPeriod } from "../time/period.ts";
import { deduplicate, sumBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { Recomputer, type RowMismatch } from "./recompute.ts";
import { readJournal } from "./repair/journal.ts";
import type { LogRepair } from "./repair/log.ts";
import {
  NOTHING_REPAIRED,
  type RepairResult,
  repairFiles,
  repairMismatches,
  repairOtherBranches,
  syncAfterLogRepair,
} from "./repair/repair.ts";

export interface VerifyOptions extends Pick<BackfillOptions, "tables" | "from" | "to"> {
  /** Also recomputes the range outside the lake, and compares it with the stored rows. */
  readonly recompute?: boolean | undefined;
  /** Restores or rebuilds corrupt files and the partitions computed from them, and republishes the files that differ. */
  readonly repair?: boolean | undefined;
}

export interface Verdict {
  readonly ok: boolean;
  readonly commit: number | null;
  readonly checked: {
    readonly objects: number;
    readonly deliveries: number;
    readonly published: number;
    readonly recomputed: number;
  };
  /** Present if `repair` found an object, a raw copy or a partition to repair. */
  readonly repaired?: { readonly restoredFiles: number; readonly rebuiltPartitions: number };
  /** Present if `repair` found a corrupt log entry. */
  readonly logRepairs?: readonly LogRepair[];
  readonly findings: readonly Finding[];
}

interface FileCheck {
  readonly objects: readonly StoredObject[];
  readonly deliveryCount: number;
  readonly findings: readonly Finding[];
  readonly corruptKeys: ReadonlySet<string>;
}

/** Checks objects and raw copies. It skips `validKeys`, and adds to them. `isFinal` selects the advice for after a repair. */
async function checkFiles(
  { services }: Session,
  head: Snapshot,
  options: VerifyOptions,
  { validKeys, isFinal }: { validKeys: Set<string>; isFinal: boolean },
): Promise<FileCheck> {
  const { store } = head;
  const objects = await listObjects(head, selectTableNames(head, options));
  const deliveries = options.tables?.length ? [] : [...(await getDeliveriesByRawKey(head))];
  const corruptKeys = new Set<string>();
  let checkedCount = 0;
  const checkKey = async (key: string, findError: () => Promise<string>): Promise<string> => {
    services.signal?.throwIfAborted();
    const errorMessage = validKeys.has(key) ? "" : await findError();
    (errorMessage ? corruptKeys : validKeys).add(key);
    services.onProgress?.({ step: "verifying", done: ++checkedCount, total: objects.length + deliveries.length });
    return errorMessage;
  };
  const objectFindings = await mapConcurrently(objects, 8, async ({ key, partition, table, grain, period }) => {
    const errorMessage = await checkKey(key, () => findObjectError(store, key, partition));
    const label = formatPeriod(grain, period);
    const range = label === "all" ? "" : ` --from ${label} --to ${label}`;
    const fix = isFinal ? `Run "fde backfill ${parseOwnerName(table)}${range} --force".` : REPAIR_ADVICE;
    return errorMessage ? [{ where: `${table} ${label}`, message: `${key}: ${errorMessage}. ${fix}` }] : [];
  });
  const hasErasures = deliveries.length > 0 && listErasures(await head.readLedger()).length > 0;
  const rawFindings = await mapConcurrently(deliveries, 8, async ([key, { path }]) => {
    const errorMessage = await checkKey(key, () => checkRawCopy(store, key));
    // Copying the original file to the key by hand would bring erased records back.
    const backup = hasErasures ? "a backup made after the last erasure" : "a backup";
    const fix = isFinal
      ? `Put the original file in the landing directory, or ${backup} at this key. ${REPAIR_ADVICE}`
      : REPAIR_ADVICE;
    return errorMessage ? [{ where: key, message: `the lake's copy of ${path} is ${errorMessage}. ${fix}` }] : [];
  });
  const findings = [...objectFindings, ...rawFindings].flat();
  return { objects, deliveryCount: deliveries.length, findings, corruptKeys };
}

function selectTableNames(head: Snapshot, { tables = [], from, to, recompute }: VerifyOptions): string[] {
  if ((from ?? to) !== undefined && !recompute)
    throwUsageError("--from and --to select the range to recompute. Add --recompute.");
  const knownNames = deduplicate(Object.keys(head.tables).map(parseOwnerName));
  for (const name of tables)
    if (!knownNames.includes(name))
      throwUsageError(`The lake has no table "${name}". ${suggestName(name, knownNames)}`);
  return Object.keys(head.tables).filter((name) => tables.length === 0 || tables.includes(parseOwnerName(name)));
}

export async function verifyLake(session: Session, options: VerifyOptions): Promise<Verdict> {
  const { services, graph } = session;
  const { store, signal } = services;
  const gap = await findLogGap(store);
  // A commit on top of a log with a gap could fork the history.
  const isRepairing = Boolean(options.repair) && !gap;
  const logRepairs = isRepairing ? await (await import("./repair/log.ts")).repairLog(session) : [];
  if (session.branch !== MAIN_BRANCH) await loadExistingHead(session);
  const readHead = () => loadHeadSnapshot(store, session.branch, createDocumentReader(store, "store"));
  let head = await readHead();
  const logFindings = gap ? [{ where: gap, message: "it is missing. Restore it from a backup." }] : [];
  const validKeys = new Set<string>();
  let fileCheck = await checkFiles(session, head, options, { validKeys, isFinal: false });
  const repairs: RepairResult[] = [];
  const recordRepair = async (result: RepairResult): Promise<void> => {
    if (result === NOTHING_REPAIRED) return;
    repairs.push(result);
    head = await readHead();
    fileCheck = await checkFiles(session, head, options, { validKeys, isFinal: true });
  };
  if (isRepairing) await recordRepair(await repairFiles(session, head, fileCheck.objects, fileCheck.corruptKeys));
  if (isRepairing && head.branch === MAIN_BRANCH && !options.tables?.length)
    await recordRepair(await repairOtherBranches(session, head, validKeys));
  const journal = isRepairing ? [] : await readJournal(head);
  const unfinished = journal.map(({ key }) => ({ where: key, message: `a repair is unfinished. ${REPAIR_ADVICE}` }));

  let recomputed: (RowMismatch | undefined)[] = [];
  // Skips recomputation if files are corrupt, since it would reveal nothing more.
  if (options.recompute && fileCheck.findings.length === 0) {
    const recomputer = new Recomputer(session);
    try {
      recomputed = await recomputer.checkPartitions(head, options);
      const mismatches = recomputed.filter((mismatch) => mismatch !== undefined);
      if (isRepairing && mismatches.length > 0) {
        await recordRepair(await repairMismatches(session, mismatches));
        recomputed = await recomputer.checkPartitions(head, options);
      }
    } finally {
      await recomputer.close();
    }
  }

  const names = selectTableNames(head, options);
  const isPublished = head.commit && head.branch === MAIN_BRANCH;
  const corruptObjects = fileCheck.objects.filter(({ key }) => fileCheck.corruptKeys.has(key));
  const corruptPublishedKeys = new Set(corruptObjects.map(getPublishedKey));
  const corruptTables = new Set(corruptObjects.map(({ table }) => table));
  const isSelected = (table: string) => !corruptTables.has(table) && (!options.tables?.length || names.includes(table));
  const publishContext = { ...services, config: graph.config };
  const checkPublishedFiles = async () => {
    if (!isPublished) return { hiveResults: [], tableResults: [] };
    const formats = await readPublishFormats(head, graph.config.publish);
    const mismatches = await checkHiveFiles(head, names, signal, formats.includes("hive"));
    const hasLatest = await isLatestPublished(head);
    const shouldCheckTable = (name: string): boolean => {
      const table = parseLatestName(name);
      return table ? hasLatest && isSelected(table) : isSelected(name);
    };
    // A partition whose object is corrupt cannot be published until the object is repaired.
    const isIgnored = ({ where, change }: Mismatch): boolean =>
      change && parseLatestName(change.table) ? !shouldCheckTable(change.table) : corruptPublishedKeys.has(where);
    return {
      hiveResults: mismatches.map((mismatch) => (mismatch && isIgnored(mismatch) ? undefined : mismatch)),
      tableResults: await checkTables(head, publishContext, shouldCheckTable),
    };
  };
  let { hiveResults, tableResults } = await checkPublishedFiles();
  if (options.repair && isPublished) {
    const changes = hiveResults.flatMap((mismatch) => mismatch?.change ?? []);
    await republishTables(
      head,
      publishContext,
      changes,
      tableResults.flatMap((finding) => finding?.corruptTable ?? []),
    );
    if (changes.length > 0 || tableResults.some(Boolean)) ({ hiveResults, tableResults } = await checkPublishedFiles());
  }
  const published = [...hiveResults, ...tableResults];
  const viewFindings = isPublished ? await checkViews(head, await readPublishFormats(head, graph.config.publish)) : [];
  const syncFindings = logRepairs.length > 0 ? await syncAfterLogRepair(session) : [];
  const unrepaired = [...syncFindings, ...unfinished, ...repairs.flatMap((result) => result.findings)];
  const findings = [
    ...logFindings,
    ...fileCheck.findings,
    ...unrepaired,
    ...recomputed,
    ...published,
    ...viewFindings,
  ].flatMap((finding) => (finding ? [{ where: finding.where, message: finding.message }] : []));
  const checked = {
    objects: fileCheck.objects.length,
    deliveries: fileCheck.deliveryCount,
    published: published.length,
    recomputed: recomputed.length,
  };
  const repaired = {
    restoredFiles: sumBy(repairs, ({ restoredCount }) => restoredCount),
    rebuiltPartitions: sumBy(repairs, ({ rebuiltCount }) => rebuiltCount),
  };
  const commit = head.commit?.seq ?? null;
  return {
    ok: findings.length === 0,
    commit,
    checked,
    ...(repairs.length > 0 && { repaired }),
    ...(logRepairs.length > 0 && { logRepairs }),
    findings,
  };
}

import { existsSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { listInputReaders } from "../ingest/erasure/filter.ts";
import { areDistinctParts, areDistinctTenants, createPathClassifier } from "../ingest/part-sets.ts";
import { type DeliveryEntry, getIdentityHash, type LedgerEntry, listUnretractedDeliveries } from "../lake/ledger.ts";
import { assignBranch } from "../lake/ledger-branches.ts";
import type { Report } from "../pipeline/run-report.ts";
import { loadHead, resolveLocation, type Session } from "../pipeline/session.ts";
import { includeDownstream } from "../planner/request.ts";
import { parseSpan } from "../time/period.ts";
import { deduplicate, groupBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { executeRun } from "./backfill.ts";

export interface RetractOptions {
  /** For an undated dump: the date of the snapshot to retract. */
  readonly ds?: string | undefined;
  /** Reverts the path's last retraction. */
  readonly undo?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  /** The directory against which a relative path is resolved first, before the project directory. */
  readonly cwd?: string | undefined;
}

/** Retracts the deliveries from `inputPath`, and rebuilds the partitions that read them. */
export async function retractPath(
  session: Session,
  inputPath: string,
  { ds, undo, dryRun, cwd }: RetractOptions,
): Promise<Report> {
  if (undo && ds !== undefined) throwUsageError("--undo reverts the path's last retraction, so it takes no --ds.");
  const { dir } = session.services;
  const ledger = await (await loadHead(session)).readLedger();
  const deliveries = ledger.filter((entry) => entry.kind === "delivery");
  const findDeliveries = (baseDirectory: string) =>
    deliveries.filter(({ path }) => resolveLocation(dir, path) === resolveLocation(baseDirectory, inputPath));
  // Tries both directories: shell completion is relative to `cwd`, and paths in messages are relative to the project.
  const absolutePath = resolve(cwd ?? dir, inputPath);
  const cwdDeliveries = findDeliveries(cwd ?? dir);
  const pathDeliveries = cwdDeliveries.length > 0 || existsSync(absolutePath) ? cwdDeliveries : findDeliveries(dir);
  const lastDelivery = pathDeliveries.at(-1);
  if (!lastDelivery) {
    const displayPath = isAbsolute(inputPath) || existsSync(absolutePath) ? relative(dir, absolutePath) : inputPath;
    throwUsageError(
      `Nothing has been delivered from "${displayPath}". ${suggestName(displayPath, deduplicate(deliveries.map(({ path }) => path)).slice(-1000))}`,
    );
  }
  const snapshotDates = deduplicate(pathDeliveries.flatMap(({ snapshotDate }) => snapshotDate ?? []));
  if (ds === undefined && snapshotDates.length > 1 && !undo) {
    throwUsageError(
      `${lastDelivery.path} has snapshots for ${snapshotDates.length} days. Select the one to retract, as in --ds ${snapshotDates.at(-1)}.`,
    );
  }
  if (ds !== undefined && !(parseSpan(ds) && snapshotDates.includes(ds)))
    throwUsageError(`${lastDelivery.path} was not captured for ${ds}. ${suggestName(ds, snapshotDates)}`);

  const readers = listInputReaders(session.services, session.graph).filter(({ match }) => match(lastDelivery.path));
  const classifiers = readers.map(({ glob }) => createPathClassifier(glob));
  // A renamed or duplicated file is the same delivery, so its other paths are retracted too.
  const isCopy = (path: string): boolean =>
    readers.some(({ match }) => match(path) && match(path)?.ds === match(lastDelivery.path)?.ds);
  const isRepeat = (entry: DeliveryEntry): boolean =>
    getIdentityHash(entry) === getIdentityHash(lastDelivery) &&
    isCopy(entry.path) &&
    !areDistinctParts(entry.path, lastDelivery.path) &&
    classifiers.some(
      ({ getScope, listTenants }) =>
        getScope(entry.path) === getScope(lastDelivery.path) &&
        !areDistinctTenants(listTenants(entry.path), listTenants(lastDelivery.path)),
    );
  const latestByPath = new Map(deliveries.map((entry) => [entry.path, entry]));
  const copies = snapshotDates.length === 0 ? [...latestByPath.values()].filter(isRepeat) : [];
  // So are its paths from before its content changed. Otherwise their older rows would reappear.
  const previousDeliveries = pathDeliveries.flatMap(({ previousPaths = [], at: deliveredAt }) =>
    previousPaths
      .flatMap((path) => latestByPath.get(path) ?? [])
      .filter((entry) => entry.at <= deliveredAt && isCopy(entry.path)),
  );
  const timestamp = new Date().toISOString();
  const entriesByPath = groupBy(ledger, ({ path }) => path);
  const candidates = deduplicate([lastDelivery, ...copies, ...previousDeliveries].map(({ path }) => path)).map(
    (path): LedgerEntry =>
      undo
        ? { kind: "restoration", path, at: timestamp }
        : { kind: "retraction", path, at: timestamp, snapshotDate: ds },
  );
  // Omits entries that change nothing. Otherwise a repeated retraction would need two undos.
  const entries = assignBranch(candidates, session.branch).filter((entry) => {
    const history = entriesByPath.get(entry.path) ?? [];
    return listUnretractedDeliveries([...history, entry]).length !== listUnretractedDeliveries(history).length;
  });
  if (undo && entries.length === 0)
    throwUsageError(`${lastDelivery.path} is not retracted, so there is nothing to undo.`);
  const affectedTables = includeDownstream(
    session.graph,
    readers.map(({ table }) => table.name),
  );
  const tables = session.graph.tables.flatMap(({ name, owner = name }) => (affectedTables.has(name) ? [owner] : []));
  const command = `retract ${undo ? "--undo " : ""}${lastDelivery.path}`;
  const report = await executeRun(session, { command, allowsRestatement: false, entries }, { tables, dryRun });
  const outdatedTables = Object.keys(report.tables).filter((name) => report.tables[name]?.outdated);
  const warning = `${outdatedTables.join(", ")}: outdated partitions were not rebuilt. Run "fde backfill ${outdatedTables.join(" ")}" to repair them too.`;
  return outdatedTables.length > 0 ? { ...report, notes: [...report.notes, warning] } : report;
}

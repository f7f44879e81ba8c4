// Erases a person's records. Every step derives its work from the lake, so a rerun completes an interrupted erasure.

import { MAIN_BRANCH } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Finding } from "../../lake/verify.ts";
import type { DestinationReport } from "../../pipeline/destinations.ts";
import { loadHead, type Session } from "../../pipeline/session.ts";
import { commitAndPublish } from "../../pipeline/transaction.ts";
import { FdeError, throwUsageError } from "../../util/errors.ts";
import { confirmErased } from "./confirm.ts";
import { deleteLakeVersions, eraseFromDestinations } from "./copies.ts";
import { checkExposedVersions } from "./exposed-versions.ts";
import { buildErasePlan, type ErasePlan } from "./plan.ts";
import { purgeErasedData } from "./purge.ts";
import { checkRebuildRemovals, type Removal, rebuildAffectedTables } from "./rebuild.ts";
import { recordErasure } from "./record.ts";
import { listRetainedPaths } from "./retained-paths.ts";
import { createSearcher } from "./search.ts";

export interface EraseOptions {
  /** Returns the plan without changing anything. */
  readonly dryRun?: boolean | undefined;
  /** Removes entirely any delivery that may contain the records and cannot be rewritten. */
  readonly dropUnreadable?: boolean | undefined;
  /** Is called with the plan first. Nothing changes unless it returns true. */
  readonly confirm?: ((plan: ErasePlan) => boolean | Promise<boolean>) | undefined;
}

export interface Erased extends ErasePlan {
  /** False if `confirm` declined, or if the lake or a destination may still contain the records. */
  readonly ok: boolean;
  readonly dryRun: boolean;
  /** The last commit of the erasure. */
  readonly commit: number | null;
  /** The number of rebuilt partitions in each table. */
  readonly rebuilt: Readonly<Record<string, number>>;
  /** Partitions that were removed because they could not be rebuilt. */
  readonly removed: readonly Removal[];
  /** The number of deleted files. */
  readonly purged: number;
  /** The changes sent to each destination. */
  readonly sent: readonly DestinationReport[];
  readonly findings: readonly Finding[];
  /** The paths that contain the value, which the ledger retains. If there is one, `ok` is false. */
  readonly retainedPaths: readonly string[];
}

function assertDeliveriesReadable({ column, unreadable }: ErasePlan, { dropUnreadable }: EraseOptions): void {
  if (unreadable.length === 0 || dropUnreadable) return;
  const files = unreadable.map(({ where, message }) => `${where}: ${message}`);
  const summary = `Erasure of column "${column}" aborted: these files may contain matching records and cannot be rewritten:`;
  const fix = "Correct their tables' definitions, or remove those deliveries entirely with --drop-unreadable.";
  throw new FdeError("data", [summary, ...files, fix].join("\n"));
}

export async function runErase(
  session: Session,
  column: string,
  value: string,
  options: EraseOptions,
): Promise<Erased> {
  if (session.branch !== MAIN_BRANCH) throwUsageError("An erasure applies to the whole lake, so it takes no --branch.");
  const searchLedger = await createSearcher(session, column, value);
  const planErasure = async (head: Snapshot) => {
    const searchResult = await searchLedger(await head.readLedger());
    await checkExposedVersions(session, head, searchResult);
    return { ...searchResult, plan: await buildErasePlan(session, head, searchResult) };
  };
  const { dryRun = false, confirm = () => true } = options;
  const emptyResult = {
    dryRun,
    commit: null,
    rebuilt: {},
    removed: [],
    purged: 0,
    sent: [],
    findings: [],
    retainedPaths: [],
  };
  const initialHead = await loadHead(session);
  const { plan: initialPlan, erasure: initialErasure } = await planErasure(initialHead);
  if (dryRun)
    return {
      ok: initialPlan.unreadable.length === 0 || Boolean(options.dropUnreadable),
      ...initialPlan,
      ...emptyResult,
    };
  assertDeliveriesReadable(initialPlan, options);
  if (initialPlan.purges) await checkRebuildRemovals(session, initialHead, initialErasure);
  if (!(await confirm(initialPlan))) return { ok: false, ...initialPlan, ...emptyResult };

  const { erasure, plan, commit } = await commitAndPublish(session, async (head) => {
    const current = await planErasure(head);
    assertDeliveriesReadable(current.plan, options);
    if (current.plan.purges && !initialPlan.purges)
      throw new FdeError(
        "system",
        "The lake has changed, and the erasure would delete more than its plan showed. Run the command again.",
      );
    return { ...current, pendingCommit: await recordErasure(head, current) };
  });
  const retainedPaths = listRetainedPaths(await (await loadHead(session)).readLedger(), erasure);
  if (!plan.purges)
    return { ok: retainedPaths.length === 0, ...plan, ...emptyResult, retainedPaths, commit: commit?.seq ?? null };
  const { rebuilt, removed, ...scope } = await commitAndPublish(session, (head) =>
    rebuildAffectedTables(session, head, erasure),
  );
  const purged = await purgeErasedData(session, scope, `erase ${erasure.column}`);
  const head = await loadHead(session);
  const publishedTables = Object.keys(head.tables).filter(
    (name) => plan.tables.includes(name) || !scope.graph.tables.some((table) => table.name === name),
  );
  const lakeFindings = await confirmErased(session, head, erasure, publishedTables);
  const { sent, findings: destinationFindings } = await eraseFromDestinations(session);
  // Old versions are deleted last, because every earlier step creates some.
  const findings = [...lakeFindings, ...destinationFindings, ...(await deleteLakeVersions(session))];
  return {
    ok: findings.length === 0 && retainedPaths.length === 0,
    ...plan,
    dryRun,
    commit: head.commit?.seq ?? null,
    rebuilt,
    removed,
    purged,
    sent,
    findings,
    retainedPaths,
  };
}

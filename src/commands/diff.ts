import { FIRST_VERSION_SUFFIX } from "../graph/aliases.ts";
import { isVisibleTable } from "../graph/types.ts";
import type { StoredTable } from "../lake/manifest.ts";
import { loadSnapshot, type Snapshot } from "../lake/snapshot.ts";
import { parseRequestSpan } from "../pipeline/request.ts";
import type { BackfillOptions } from "../pipeline/run-options.ts";
import { loadExistingHead, type Session } from "../pipeline/session.ts";
import { type Diff, diffTables } from "../query/diff.ts";
import { getOwnProperty } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { resolveSnapshot } from "./history.ts";

export interface DiffOptions extends Pick<BackfillOptions, "from" | "to"> {
  /** The columns that identify a row within its partition. */
  readonly key?: readonly string[] | undefined;
  /** The maximum number of differing rows to return in full, as `listing`. */
  readonly list?: number | undefined;
}

function resolveRevision(session: Session, head: Snapshot, revision: string | undefined): Snapshot | Promise<Snapshot> {
  if (revision === undefined) return head;
  if (getOwnProperty(head.root.branches, revision)) return loadSnapshot(head.store, head.commit, revision, head.read);
  if (/^\d/.test(revision)) return resolveSnapshot(session, head, revision);
  return throwUsageError(`There is no branch "${revision}". ${suggestName(revision, Object.keys(head.root.branches))}`);
}

/** Resolves a table reference such as `arr`, `arr@41`, `arr@2022-12-01T06:00` or `arr@a-branch`. */
export async function resolveDiffSide(session: Session, head: Snapshot, reference: string): Promise<StoredTable> {
  const [name = "", revision] = reference.split("@");
  const snapshot = await resolveRevision(session, head, revision);
  const firstVersion = name.endsWith(FIRST_VERSION_SUFFIX)
    ? await snapshot.readTable(name.slice(0, -FIRST_VERSION_SUFFIX.length))
    : undefined;
  const table = (await snapshot.readTable(name)) ?? (firstVersion?.manifest.alias ? undefined : firstVersion);
  const knownNames = Object.keys(snapshot.tables).filter(isVisibleTable);
  if (!table)
    throwUsageError(
      `The lake has no table "${reference}". ${suggestName(name, knownNames)} A new table needs a backfill first.`,
    );
  if (table.manifest.view)
    throwUsageError(`"${name}" is a view, which stores no partitions. Compare a table that reads it.`);
  return table;
}

export async function runDiff(session: Session, a: string, b: string, options: DiffOptions): Promise<Diff> {
  const head = await loadExistingHead(session);
  const [left, right] = [await resolveDiffSide(session, head, a), await resolveDiffSide(session, head, b)];
  return diffTables(session.services.engines.multiThreaded, session.services.checksums, left, right, {
    ...options,
    span: parseRequestSpan(options),
  });
}

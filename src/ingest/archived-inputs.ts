// An archived input is neither listed nor pulled, but its deliveries still count. Pure.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { createPathFieldParser, VERSION_DIRECTORY } from "../graph/path-fields.ts";
import type { SourceInput } from "../graph/types.ts";
import type { DeliveryEntry, LedgerEntry } from "../lake/ledger.ts";
import { groupBy } from "../util/collections.ts";
import { listTenantDirectories } from "./file-names.ts";

export const isArchived = ({ options }: SourceInput): boolean => options.archived === true;

/** Returns a function that lists the values by which a path under `glob` names its tenant, however it writes them. */
function createTenantValueLister(glob: string): (path: string) => (string | null)[] {
  const [{ base }, parseFields] = [parsePathPattern(glob), createPathFieldParser(glob)];
  return (path) => [
    ...[...parseFields(path)].flatMap(([name, values]) => (VERSION_DIRECTORY.test(`${name}=`) ? [] : values)),
    ...listTenantDirectories(path, base),
  ];
}

const isSubset = <T>(values: readonly T[], others: readonly T[]): boolean =>
  values.every((value) => others.includes(value));

/**
 * Returns a predicate: whether the ledger has a delivery under one of `globs` with the same bytes and the same date, and
 * of no other tenant. `pathDate` and `tenantValues` are from the path of `delivery`, if its own glob has them.
 */
export function createMoveDetector(globs: readonly string[], ledger: readonly LedgerEntry[]) {
  const getIdentity = ({ hash, snapshotDate }: DeliveryEntry, pathDate: string | undefined): string =>
    `${hash} ${pathDate ?? snapshotDate}`;
  // Two cursor pulls with the same hash are distinct rows.
  const deliveries = ledger.filter((entry) => entry.kind === "delivery").filter(({ cursor }) => !cursor);
  const targets = globs.flatMap((glob) => {
    const [{ match }, listValues] = [parsePathPattern(glob), createTenantValueLister(glob)];
    return deliveries.flatMap((delivery) => {
      const pathMatch = match(delivery.path);
      return pathMatch ? [{ identity: getIdentity(delivery, pathMatch.ds), path: delivery.path, listValues }] : [];
    });
  });
  const targetsByIdentity = groupBy(targets, ({ identity }) => identity);
  return (delivery: DeliveryEntry, pathDate: string | undefined, tenantValues: readonly (string | null)[] = []) =>
    (targetsByIdentity.get(getIdentity(delivery, pathDate)) ?? []).some(({ path, listValues }) => {
      const values = listValues(path);
      return isSubset(tenantValues, values) || isSubset(values, tenantValues);
    });
}

/**
 * Removes from the `histories` of archived `input` the files that moved to an active input. Otherwise a correction or a
 * retraction at the new path would leave the old rows in the table.
 */
export function omitMovedFiles<Version extends DeliveryEntry>(
  input: SourceInput,
  histories: ReadonlyMap<string, readonly Version[]>,
  activeGlobs: readonly string[],
  ledger: readonly LedgerEntry[],
): Map<string, readonly Version[]> {
  const { match } = parsePathPattern(input.glob);
  const isMoved = createMoveDetector(activeGlobs, ledger);
  const listTenantValues = createTenantValueLister(input.glob);
  return new Map(
    [...histories].map(([path, history]) => {
      const remaining = history.filter((version) => !isMoved(version, match(path)?.ds, listTenantValues(path)));
      const countsEachVersion = input.options.onChange === "append" || history.some(({ snapshotDate }) => snapshotDate);
      return [path, countsEachVersion ? remaining : remaining.at(-1) === history.at(-1) ? history : []];
    }),
  );
}

// Warnings about a run's deliveries. None of them fails the run.

import type { LandingFile } from "../connectors/files/list.ts";
import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { getOwnerName } from "../graph/types.ts";
import type { DeliveryEntry } from "../lake/ledger.ts";
import type { StoredTable } from "../lake/manifest.ts";
import type { Layout } from "../readers/layout.ts";
import { deduplicate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { DeliveryIndex, InputDeliveries } from "./delivery-index.ts";
import type { ResolvedInput } from "./discover/resolve-inputs.ts";

/**
 * Warns if no file has a change for `changes.table`. An idle table is no error, but the warning repeats on every run.
 */
function formatOtherTablesWarning({ table, glob }: ResolvedInput, { profiles }: InputDeliveries): string | undefined {
  const layouts = [...profiles.values()].map(({ layout }) => layout);
  if (!table.stream?.table || !layouts.every((layout) => layout?.format === "empty")) return undefined;
  const otherTableNames = deduplicate(layouts.flatMap(({ otherTables = [] }) => otherTables)).sort();
  const formatNames = (names: readonly string[]) => names.map((name) => `"${name}"`).join(", ");
  return otherTableNames.length > 0
    ? `${table.defined.name}: no file in ${glob} has a change for table ${formatNames(table.stream.table)}. The files have changes for ${formatNames(otherTableNames)}. Correct changes.table if you meant one of those.`
    : undefined;
}

const hasFooter = (layout: Layout | undefined): boolean =>
  layout?.format === "zip"
    ? layout.members.some(hasFooter)
    : Boolean(layout && "hasFooter" in layout && layout.hasFooter);

/** Warns about the footers of the files that this run delivers. */
function listFooterWarnings({ table }: ResolvedInput, deliveries: InputDeliveries, added: ReadonlySet<string>) {
  const [first, ...others] = deliveries.versions.filter(
    ({ at, path, hash }) => hasFooter(deliveries.profiles.get(hash)?.layout) && added.has(at + path),
  );
  if (!first || table.holdsRejects) return [];
  const files = others.length > 0 ? `${first.path} and ${others.length} more` : first.path;
  return [
    `${getOwnerName(table)}: skipped the footer of ${files}: the rows of one value after the last record and an empty row. If they are records, remove the empty row.`,
  ];
}

/**
 * Warns about unread data: other tables' changes, and footers and undeclared fields when first seen. `added` has
 * `at + path` IDs.
 */
export function listFieldWarnings(
  input: ResolvedInput,
  inputDeliveries: InputDeliveries,
  added: ReadonlySet<string>,
): string[] {
  // The entity's change table reports the same input.
  if (input.table.holdsRepeatedHours) return [];
  const otherTablesWarning = formatOtherTablesWarning(input, inputDeliveries);
  if (otherTablesWarning) return [otherTablesWarning];
  const [{ table, glob }, { versions, profiles }] = [input, inputDeliveries];
  const listUndeclaredFields = (deliveries: readonly DeliveryEntry[]) =>
    deduplicate(deliveries.flatMap(({ hash }) => profiles.get(hash)?.undeclared ?? []));
  const seenFields = new Set(listUndeclaredFields(versions.filter(({ at, path }) => !added.has(at + path))));
  const newFields = listUndeclaredFields(versions).filter((field) => !seenFields.has(field));
  const fieldWarning = `${getOwnerName(table)}: ${glob} has fields that no column reads: ${newFields.join(", ")}.`;
  return [...(newFields.length > 0 ? [fieldWarning] : []), ...listFooterWarnings(input, inputDeliveries, added)];
}

/** Warns about a bad file that was deleted or fixed under another name, because neither retracts its delivery. */
export function listMissingFileWarnings(
  stored: ReadonlyMap<string, StoredTable | undefined>,
  fileInputs: readonly ResolvedInput[],
  listings: ReadonlyMap<string, readonly LandingFile[]>,
  deliveryIndexes: ReadonlyMap<string, DeliveryIndex>,
): string[] {
  return fileInputs.flatMap(({ table, glob }) => {
    const { problems, slicesByPeriod } = assertDefined(deliveryIndexes.get(table.name), "delivery index");
    const failedPaths = [...(stored.get(table.name)?.failures ?? [])].flatMap(([period, { message }]) =>
      (slicesByPeriod.get(period) ?? []).map(({ delivery }) => delivery.path).filter((path) => message.includes(path)),
    );
    const errorPaths = deduplicate([...problems.map(({ path }) => path), ...failedPaths]);
    if (errorPaths.length === 0) return [];
    const [{ match }, listedPaths] = [parsePathPattern(glob), new Set(listings.get(glob)?.map(({ path }) => path))];
    return errorPaths
      .filter((path) => match(path) && !listedPaths.has(path))
      .map(
        (path) =>
          `${path} is missing from landing, but its delivery is still active. If another file replaces it, run: fde retract ${path}`,
      );
  });
}

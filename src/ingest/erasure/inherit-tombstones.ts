// An erasure leaves a tombstone for each period that loses its newest row. Each file that replaces the delivery
// inherits those tombstones; otherwise an older snapshot would become the period's latest.

import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import {
  type DeliveryEntry,
  type Disappearance,
  type LedgerEntry,
  listUnretractedDeliveries,
} from "../../lake/ledger.ts";
import { encodeTombstone } from "../../lake/ledger-codec.ts";
import { parsePeriod } from "../../time/period.ts";
import { deduplicateBy, groupBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import type { DatedDelivery } from "../deliveries.ts";
import type { DeliveryContent } from "../delivery-content.ts";
import type { InputDeliveries } from "../delivery-index.ts";
import type { ResolvedInput } from "../discover/resolve-inputs.ts";
import { parsePartName } from "../file-names.ts";
import { createPathClassifier } from "../part-sets.ts";
import { addTombstonePeriods } from "../profile/profile.ts";
import { isReplacement } from "../replacements.ts";
import { selectTombstones } from "./filter.ts";
import { mergeTombstones } from "./tombstones.ts";

/** Only snapshots and versions of a key supersede other paths. An appended version leaves the previous ones active. */
const canInheritTombstones = ({ table, options }: ResolvedInput): boolean =>
  (table.mergeStrategy === "latest" || table.keyScope === "table") && options.onChange !== "append";

type LedgerByPath = () => ReadonlyMap<string, readonly LedgerEntry[]>;

const findLastVersion = (byPath: LedgerByPath, path: string): DeliveryEntry | undefined =>
  listUnretractedDeliveries(byPath().get(path) ?? []).at(-1);

/** Returns the tombstones of the last versions of `paths` that apply to `input`. */
function collectTombstones({ table }: ResolvedInput, byPath: LedgerByPath, paths: readonly string[]) {
  const versions = paths.flatMap((path) => findLastVersion(byPath, path) ?? []);
  return versions
    .flatMap(({ inheritedTombstones = [], tombstones = [] }) => [...inheritedTombstones, ...tombstones])
    .filter(({ identity }) => table.mergeStrategy === "latest" || identity);
}

/**
 * Returns `newDeliveries` with the tombstones of the files that they replace in `input`. An overwrite may move rows to
 * any part of a set, so each new part inherits from all the replaced ones.
 */
function inheritForInput(
  newDeliveries: readonly DeliveryEntry[],
  disappearances: readonly Disappearance[],
  input: ResolvedInput,
  byPath: LedgerByPath,
): readonly DeliveryEntry[] {
  const { match } = parsePathPattern(input.glob);
  const { getPartSetKey } = createPathClassifier(input.glob);
  const replacements = disappearances.filter((entry) => match(entry.path) && isReplacement(entry, input));
  const rewrittenParts = newDeliveries.filter(({ path }) => match(path) && parsePartName(path));
  const tombstonesBySet = new Map(
    [...groupBy([...replacements, ...rewrittenParts], ({ path }) => getPartSetKey(path))].map(([setKey, entries]) => [
      setKey,
      setKey === undefined
        ? undefined
        : mergeTombstones(
            collectTombstones(
              input,
              byPath,
              entries.map(({ path }) => path),
            ),
          ),
    ]),
  );
  // Old parts may be deleted in a later run than their successor arrived, which then needs a new entry.
  const newPaths = new Set(newDeliveries.map(({ path }) => path));
  const successors = deduplicateBy(replacements, ({ successor }) => successor).flatMap(({ successor = "", at }) => {
    const inherits = !newPaths.has(successor) && tombstonesBySet.get(getPartSetKey(successor));
    const version = inherits && findLastVersion(byPath, successor);
    return version ? [{ ...version, at, previousPaths: undefined }] : [];
  });
  return [...newDeliveries, ...successors].map((delivery) => {
    const { path, previousPaths = [] } = delivery;
    if (!match(path)) return delivery;
    const inheritedTombstones = mergeTombstones(
      delivery.inheritedTombstones,
      collectTombstones(input, byPath, [path, ...previousPaths]),
      tombstonesBySet.get(getPartSetKey(path)),
    );
    return { ...delivery, inheritedTombstones };
  });
}

/** Sets `inheritedTombstones` on new deliveries. Versions delivered before an erasure inherit nothing from it. */
export function inheritTombstones(
  newDeliveries: readonly DeliveryEntry[],
  disappearances: readonly Disappearance[],
  inputs: readonly ResolvedInput[],
  byPath: LedgerByPath,
): readonly DeliveryEntry[] {
  return inputs
    .filter(canInheritTombstones)
    .reduce((deliveries, input) => inheritForInput(deliveries, disappearances, input, byPath), newDeliveries);
}

/**
 * Includes inherited tombstones in each delivery's hash, so that two files rewritten to equal bytes are both active.
 */
export function applyInheritedTombstones(input: ResolvedInput, inputDeliveries: InputDeliveries): InputDeliveries {
  if (
    !canInheritTombstones(input) ||
    !inputDeliveries.activeDeliveries.some(({ inheritedTombstones }) => inheritedTombstones)
  )
    return inputDeliveries;
  const [profiles, contentsByDelivery] = [new Map(inputDeliveries.profiles), new Map<DatedDelivery, DeliveryContent>()];
  const activeDeliveries = inputDeliveries.activeDeliveries.map((delivery) => {
    const [profile, content] = [
      assertDefined(profiles.get(delivery.hash), "profile"),
      inputDeliveries.getContent(delivery),
    ];
    const tableTombstones = selectTombstones(input.table, content, delivery.inheritedTombstones) ?? [];
    // If a period has lost its other rows too, the file's writer removed it, not the erasure.
    const coveredPeriods = new Set([
      ...profile.periods.map(([period]) => period),
      ...tableTombstones.flatMap(({ period, emptied }) => (emptied ? [parsePeriod(period)] : [])),
    ]);
    const inheritedTombstones = tableTombstones
      .filter(({ period, identity }) => identity || coveredPeriods.has(parsePeriod(period)))
      .map((tombstone) => ({ ...tombstone, isInherited: true as const }));
    if (inheritedTombstones.length === 0 || profile.problem) return delivery;
    const rehashed: DatedDelivery = {
      ...delivery,
      hash: hashJson([content.hash, inheritedTombstones.map(encodeTombstone)]),
    };
    profiles.set(rehashed.hash, { ...profile, periods: addTombstonePeriods(profile.periods, inheritedTombstones) });
    contentsByDelivery.set(rehashed, {
      ...content,
      hash: rehashed.hash,
      tombstones: mergeTombstones(content.tombstones, inheritedTombstones),
    });
    return rehashed;
  });
  return {
    ...inputDeliveries,
    activeDeliveries,
    profiles,
    getContent: (delivery) => contentsByDelivery.get(delivery) ?? inputDeliveries.getContent(delivery),
  };
}

// Tombstones are valid for one grain, time and order. After those change, it is unknown what a delivery's erased rows
// would supersede, so the periods in which another delivery could reappear are blocked.

import type { SourceTable } from "../../graph/types.ts";
import type { PeriodTombstone } from "../../lake/ledger.ts";
import { floorToPeriod, type Period, parsePeriod } from "../../time/period.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { DatedDelivery, FileError } from "../deliveries.ts";
import type { InputDeliveries } from "../delivery-index.ts";
import { getPeriodAssignment, type SourceReader } from "./filter.ts";
import { getAssignmentKey, isAssignmentMarker } from "./tombstones.ts";

interface ProfiledDelivery {
  readonly delivery: DatedDelivery;
  /** The periods in which it has rows. */
  readonly periods: readonly Period[];
}

const CAUSE =
  "records were erased from it under another time, grain or order, so it is unknown which rows they supersede";

function profileDeliveries({ profiles }: InputDeliveries, deliveries: readonly DatedDelivery[]): ProfiledDelivery[] {
  return deliveries.map((delivery) => ({
    delivery,
    periods: assertDefined(profiles.get(delivery.hash), "profile").periods.flatMap(([period, rowCount]) =>
      rowCount > 0 ? [period] : [],
    ),
  }));
}

/** Returns the tombstones of `delivery` that were computed for other assignments, if none was for `assignmentKey`. */
function listOutdatedTombstones(
  { path, raw, tombstones = [], inheritedTombstones = [] }: DatedDelivery,
  assignmentKey: string,
  getReaders: () => readonly SourceReader[],
): readonly PeriodTombstone[] {
  const isOutdated = (list: readonly PeriodTombstone[]): boolean => {
    const markers = list.filter(isAssignmentMarker);
    if (markers.length > 0) return !markers.some(({ by }) => by === assignmentKey);
    // Release 0.1.0 stored no markers. A key that another table still has may always have been that table's.
    const isCurrent = ({ by }: PeriodTombstone): boolean =>
      getReaders().some(
        ({ match, periodAssignments }) => match(path) && periodAssignments.map(getAssignmentKey).includes(by),
      );
    return !list.some(({ by }) => by === assignmentKey) && !list.every(isCurrent);
  };
  // Without a raw copy, tombstones are computed again on each read.
  const lists = [raw ? tombstones : [], inheritedTombstones.some(({ period }) => period) ? inheritedTombstones : []];
  return lists
    .map((list) => list.filter(({ identity }) => !identity))
    .filter(isOutdated)
    .flat();
}

/** Returns an error if another active snapshot has rows in a period that the erased rows of `redacted` may have had. */
function findSnapshotConflict(
  { grain }: SourceTable,
  time: string,
  redacted: ProfiledDelivery,
  tombstones: readonly PeriodTombstone[],
  activeDeliveries: readonly ProfiledDelivery[],
): FileError[] {
  const isHourly = grain === "hour" && tombstones.every(({ by }) => by.startsWith("hour "));
  const floorPeriod = (period: Period): Period => floorToPeriod(isHourly ? "hour" : "day", period);
  const erasedPeriods = tombstones.flatMap(({ period }) => (period ? [parsePeriod(period)] : []));
  const coveredPeriods = new Set([...redacted.periods, ...erasedPeriods].map(floorPeriod));
  // No remaining row indicates the periods that another time column gives to the rows of an emptied period.
  const mayCoverAny = tombstones.some(({ by, emptied }) => emptied && !`${by} `.includes(` ${time} `));
  const conflicts = activeDeliveries
    .filter(({ delivery }) => delivery !== redacted.delivery)
    .map(({ delivery, periods }) => ({
      path: delivery.path,
      periods: periods.filter((period) => mayCoverAny || coveredPeriods.has(floorPeriod(period))),
    }))
    .filter(({ periods }) => periods.length > 0);
  const [firstConflict] = conflicts;
  if (!firstConflict) return [];
  const message = `${CAUSE} in ${firstConflict.path}. Restore those options, or remove the superseded file with "fde retract". To use both files as they are now, retract this one and deliver its remaining rows again.`;
  return [{ path: redacted.delivery.path, message, periods: deduplicate(conflicts.flatMap(({ periods }) => periods)) }];
}

/** Returns an error if `redacted` was rejected as a new version of its path, so that an earlier version is active. */
function findVersionConflict(redacted: DatedDelivery, activeDeliveries: readonly ProfiledDelivery[]): FileError[] {
  const pathVersions = activeDeliveries.filter(({ delivery }) => delivery.path === redacted.path);
  if (pathVersions.length === 0 || pathVersions.some(({ delivery }) => delivery.at >= redacted.at)) return [];
  const message = `${CAUSE} in its earlier version. Restore those options, or set onChange: "replace" to use only its latest version.`;
  return [{ path: redacted.path, message, periods: pathVersions.flatMap(({ periods }) => periods) }];
}

/** `getReaders` lists every source input of the project. */
export function listChangedAssignmentErrors(
  table: SourceTable,
  inputs: readonly InputDeliveries[],
  getReaders: () => readonly SourceReader[],
): FileError[] {
  const assignment = getPeriodAssignment(table);
  const hasTombstones = ({ tombstones, inheritedTombstones }: DatedDelivery) => tombstones ?? inheritedTombstones;
  if (!assignment || !inputs.some(({ versions }) => versions.some(hasTombstones))) return [];
  const listOutdated = (delivery: DatedDelivery) =>
    listOutdatedTombstones(delivery, getAssignmentKey(assignment), getReaders);
  const activeDeliveries = inputs.flatMap((input) => profileDeliveries(input, input.activeDeliveries));
  const versionErrors = inputs
    .flatMap(({ versions }) => versions.filter((version) => listOutdated(version).length > 0))
    .flatMap((version) => findVersionConflict(version, activeDeliveries));
  if (table.mergeStrategy !== "latest") return versionErrors;
  const snapshotErrors = activeDeliveries.flatMap((active) => {
    const tombstones = listOutdated(active.delivery);
    return tombstones.length > 0
      ? findSnapshotConflict(table, assignment.time, active, tombstones, activeDeliveries)
      : [];
  });
  return [...versionErrors, ...snapshotErrors];
}

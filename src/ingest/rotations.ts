// Recognizes log rotations in the histories of a source input's paths. Pure.

import { type DeliveryEntry, getIdentityHash } from "../lake/ledger.ts";
import { groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { parsePartName } from "./file-names.ts";

type Histories = ReadonlyMap<string, readonly DeliveryEntry[]>;

/** Lists the paths that a rotation may rename to `path`: it without one suffix, or with one number decremented. */
function listRotationSources(path: string): string[] {
  return [...path.matchAll(/([._-])([^._/-]+)(?=[^/]*$)/g)].flatMap(({ 0: text, 1: separator, 2: suffix, index }) => {
    const replacements = /^\d+$/.test(suffix ?? "") ? ["", `${separator}${Number(suffix) - 1}`] : [""];
    return replacements.map((replacement) => path.slice(0, index) + replacement + path.slice(index + text.length));
  });
}

/** Returns a predicate: whether `to` was rotated over `from`, as `app.log` over `app.log.1`, rather than correcting it. */
export function createRotationDetector(histories: Histories) {
  const versions = [...histories.values()].flatMap((history) =>
    history.map((version, index) => ({
      path: version.path,
      hash: getIdentityHash(version),
      at: version.at,
      endTime: history[index + 1]?.at ?? "never",
    })),
  );
  const replacedByHash = groupBy(
    versions.filter(({ endTime }) => endTime !== "never"),
    ({ hash }) => hash,
  );
  const versionsById = groupBy(versions, ({ hash, path }) => hash + path);
  return (from: DeliveryEntry, to: DeliveryEntry): boolean => {
    // Parts are not rotated, although an overwrite may give one the bytes that another had.
    if (parsePartName(to.path)) return false;
    const hash = getIdentityHash(to);
    if (to.grewFrom !== undefined && to.grewFrom !== getIdentityHash(from) && to.grewFrom !== from.grewFrom)
      return true;
    const isConcurrent = ({ path, at, endTime }: (typeof versions)[number]): boolean =>
      path !== to.path && at < to.at && from.at < endTime;
    return (
      (replacedByHash.get(hash) ?? []).some((version) => isConcurrent(version) && version.endTime <= to.at) ||
      // Until the renamed file is created again, only the names distinguish a rotation from a moved correction.
      listRotationSources(to.path).some((path) => versionsById.get(hash + path)?.some(isConcurrent))
    );
  };
}

/** Returns each path's last version if a later delivery begins with its bytes, and so contains its rows. */
export function findExtendedVersions(histories: Histories): Set<DeliveryEntry> {
  const extensions = [...histories.values()].flatMap((history) => history.filter(({ grewFrom }) => grewFrom));
  if (extensions.length === 0) return new Set();
  const extensionsByHash = groupBy(extensions, ({ grewFrom }) => assertDefined(grewFrom, "extended hash"));
  const lastVersions = [...histories.values()].flatMap((history) => history.at(-1) ?? []);
  return new Set(
    lastVersions.filter((version) =>
      extensionsByHash.get(getIdentityHash(version))?.some((later) => later.at > version.at),
    ),
  );
}

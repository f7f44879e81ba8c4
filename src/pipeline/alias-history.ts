// Records the targets that each alias on main no longer has. A file with such a target is older than the lake's last
// promotion or rollback, so applying it would undo that command.

import { FIRST_VERSION_SUFFIX } from "../graph/aliases.ts";
import type { Aliases } from "../graph/types.ts";
import { MAIN_BRANCH, type Root } from "../lake/log.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { deduplicate, getOwnProperty } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";

/** Returns the root's `previousAliasTargets` after a commit on `snapshot` changes the aliases `before` to `after`. */
export function recordPreviousTargets(
  { root, branch }: Snapshot,
  before: Aliases,
  after: Aliases,
): Root["previousAliasTargets"] {
  const replaced = Object.entries(before).filter(([name, target]) => getOwnProperty(after, name) !== target);
  if (branch !== MAIN_BRANCH || replaced.length === 0) return root.previousAliasTargets;
  const history = root.previousAliasTargets ?? {};
  const entries = replaced.map(([name, target]) => [
    name,
    deduplicate([...(getOwnProperty(history, name) ?? []), target]),
  ]);
  return { ...history, ...Object.fromEntries(entries) };
}

export const isPreviousTarget = ({ root, branch }: Snapshot, name: string, target: string): boolean =>
  branch === MAIN_BRANCH && (getOwnProperty(root.previousAliasTargets ?? {}, name)?.includes(target) ?? false);

/** Compares version suffixes, which is the only evidence for promotions by release 0.1.0. */
function isEarlierVersion(name: string, target: string, currentTarget: string): boolean {
  const parseVersion = (table: string): number =>
    table.startsWith(`${name}_v`) ? Number(table.slice(name.length + 2)) : Number.NaN;
  return parseVersion(target) < parseVersion(currentTarget);
}

/** Throws a usage error if switching one of `names` from the `current` aliases to the `desired` ones is a reversal. */
export function checkAliasReversals(
  snapshot: Snapshot,
  names: readonly string[],
  current: Aliases,
  desired: Aliases,
): void {
  if (snapshot.branch !== MAIN_BRANCH) return;
  for (const name of names) {
    // Without an entry, a name means the table that is defined under it.
    const firstVersion = name + FIRST_VERSION_SUFFIX;
    const [currentEntry, desiredEntry] = [getOwnProperty(current, name), getOwnProperty(desired, name)];
    const [currentTarget, target] = [currentEntry ?? firstVersion, desiredEntry ?? firstVersion];
    const isReversal =
      !desiredEntry ||
      target === firstVersion ||
      isPreviousTarget(snapshot, name, target) ||
      isEarlierVersion(name, target, currentTarget);
    if (target === currentTarget || !isReversal) continue;
    const formatEntry = (entry: string | undefined): string => (entry ? `"${name}": "${entry}"` : `no alias "${name}"`);
    throwUsageError(
      `aliases.json has ${formatEntry(desiredEntry)}, but the lake has ${formatEntry(currentEntry)}, so applying the file would undo a promotion or a rollback. Nothing was changed. ` +
        'To keep the lake\'s alias, update the checkout or edit aliases.json. To switch it, run "fde backfill --switch-aliases".',
    );
  }
}

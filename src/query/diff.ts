// Compares two stored tables. Partitions whose digests are equal are not read.

import type { Engine } from "../engine/engine.ts";
import type { Column } from "../engine/types.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import { getColumnDigest, type StoredTable } from "../lake/manifest.ts";
import { formatPeriod, type Span } from "../time/period.ts";
import { compareAscending, deduplicate, sumBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { compareRows, NO_DIFFERENCES, type RowDifferences } from "./diff-rows.ts";
import { listPeriodsInSpan, mergePartitionColumns } from "./periods.ts";
import { buildPartitionsSql } from "./views.ts";

export interface Diff extends Omit<RowDifferences, "counts"> {
  readonly isEqual: boolean;
  readonly schema: {
    readonly added: readonly Column[];
    readonly removed: readonly Column[];
    readonly retyped: readonly { readonly name: string; readonly from: string; readonly to: string }[];
  };
  readonly rows: { readonly added: number; readonly removed: number; readonly changed: number };
  /** The number of partitions with the same rows on both sides. */
  readonly equal: number;
  /** The partitions that differ. `only` is set if just one side has the partition. */
  readonly partitions: readonly ({
    readonly partition: string;
    readonly only?: "a" | "b" | undefined;
  } & Diff["rows"])[];
}

export interface DiffRequest {
  readonly span: Span;
  /** The columns that identify a row within its partition. If undefined, a key is inferred. */
  readonly key?: readonly string[] | undefined;
  readonly list?: number | undefined;
}

export async function diffTables(
  engine: Engine,
  checksums: ChecksumVerifier,
  a: StoredTable,
  b: StoredTable,
  request: DiffRequest,
): Promise<Diff> {
  const { grain } = a.manifest;
  if (grain !== b.manifest.grain)
    throwUsageError(
      `One table has grain "${grain}" and the other "${b.manifest.grain}", so their partitions cannot be paired.`,
    );
  const periods = deduplicate([a, b].flatMap((side) => listPeriodsInSpan(side, request.span))).sort(compareAscending);
  const [columnsA, columnsB] = [mergePartitionColumns(a, periods), mergePartitionColumns(b, periods)];
  const shared = columnsA.flatMap(({ name, type }) =>
    columnsB.flatMap((other) => (other.name === name ? [{ name, from: type, to: other.type }] : [])),
  );
  const sharedNames = shared.map(({ name }) => name);
  const isUnshared = ({ name }: Column): boolean => !sharedNames.includes(name);
  const schema = {
    added: columnsB.filter(isUnshared),
    removed: columnsA.filter(isUnshared),
    retyped: shared.filter(({ from, to }) => from !== to),
  };
  for (const name of request.key ?? [])
    if (!sharedNames.includes(name))
      throwUsageError(`--key: the two sides share no column "${name}". ${suggestName(name, sharedNames)}`);

  const candidatePeriods = periods.filter((period) => {
    const [left, right] = [a.partitions.get(period), b.partitions.get(period)];
    return (
      !left ||
      !right ||
      left.rows !== right.rows ||
      sharedNames.some((name) => getColumnDigest(left, name) !== getColumnDigest(right, name))
    );
  });
  const objects = [a, b].flatMap(({ partitions }) =>
    candidatePeriods.flatMap((period) => partitions.get(period)?.object ?? []),
  );
  const declaredKeys = [b, a].map(({ partitions }) => [...partitions.values()].at(-1)?.version.key ?? []);
  const key =
    request.key ??
    declaredKeys.find(
      (declaredKey) => declaredKey.length > 0 && declaredKey.every((name) => sharedNames.includes(name)),
    );
  const { counts, ...differences } = await checksums.withVerifiedFiles(objects, async (paths) => {
    const buildRowsSql = ({ manifest, partitions }: StoredTable): string => {
      const objectsToRead = new Set(candidatePeriods.map((period) => partitions.get(period)?.object));
      return buildPartitionsSql(manifest, [...partitions.values()], (object) =>
        objectsToRead.has(object) ? paths.get(object) : undefined,
      );
    };
    return objects.length > 0
      ? compareRows(engine, { grain, shared, key, list: request.list, a: buildRowsSql(a), b: buildRowsSql(b) })
      : NO_DIFFERENCES;
  });

  const partitions = candidatePeriods.flatMap((period) => {
    const only = !b.partitions.has(period) ? ("a" as const) : !a.partitions.has(period) ? ("b" as const) : undefined;
    const rows = counts.get(period);
    return rows || only
      ? [{ partition: formatPeriod(grain, period), only, added: 0, removed: 0, changed: 0, ...rows }]
      : [];
  });
  const sumRowCounts = (kind: keyof Diff["rows"]): number => sumBy(partitions, (partition) => partition[kind]);
  return {
    isEqual: partitions.length + Object.values(schema).flat().length === 0,
    schema,
    rows: { added: sumRowCounts("added"), removed: sumRowCounts("removed"), changed: sumRowCounts("changed") },
    equal: periods.length - partitions.length,
    partitions,
    ...differences,
  };
}

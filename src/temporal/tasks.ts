// The tasks that a coordinator sends to workers. Temporal carries only a `TaskRef` and the key of a reply. Tasks and
// replies may be large and may contain rows, so they are stored in the lake's temp directory, which gc and erase clear.

import type { Job } from "../executor/executor.ts";
import type { Graph, SourceTable } from "../graph/types.ts";
import type { DeliveryEntry } from "../lake/ledger.ts";
import type { Version } from "../lake/manifest.ts";
import type { Batch } from "../planner/batches.ts";
import { getOrCreate } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { hashJson } from "../util/hash.ts";
import { readPackageVersion } from "../util/package.ts";

export type Work =
  | { readonly kind: "build"; readonly batch: Job }
  | { readonly kind: "check"; readonly batch: Batch; readonly assertion: number }
  | {
      readonly kind: "survey";
      readonly table: SourceTable;
      readonly inputIndex: number;
      readonly group: readonly DeliveryEntry[];
      readonly isAlone: boolean;
    };

/** `externalLocations` has the last known location, by hash, of each delivery that has no raw copy in the lake. */
export type Task = Work & {
  readonly externalLocations: readonly (readonly [string, Pick<DeliveryEntry, "path" | "stamp">])[];
};

const getRelease = createLazy(readPackageVersion);

/** Hashes everything that determines a task's result. Threads, memory and the cache may differ between machines. */
export const computeCodeHash = ({ tables, config }: Graph): string =>
  `${getRelease()}+${hashJson([tables, config.timezone, config.compression, config.publish]).slice(0, 16)}`;

const mapVersions = <B extends Batch>(batch: B, mapVersion: (version: unknown) => unknown): B => ({
  ...batch,
  reads: batch.reads.map(({ parts, view, ...read }) => ({
    ...read,
    parts: parts.map(({ object, version }) => ({ object, version: mapVersion(version) })),
    view: view && mapVersions(view, mapVersion),
  })),
});

/** A batch may read all of history, so each version's columns are written once and not for every partition. */
export function encodeTask(task: Task): string {
  const versionIndexes = new Map<unknown, number>();
  const getVersionIndex = (version: unknown): number => getOrCreate(versionIndexes, version, () => versionIndexes.size);
  const batch = "batch" in task ? mapVersions(task.batch, getVersionIndex) : undefined;
  return JSON.stringify([{ ...task, batch }, [...versionIndexes.keys()]]);
}

export function decodeTask(bytes: Buffer): Task {
  const [task, versions]: [Task, Version[]] = JSON.parse(bytes.toString());
  const getVersion = (index: unknown): Version => assertDefined(versions[Number(index)], "version in a task");
  return "batch" in task ? Object.assign(task, { batch: mapVersions(task.batch, getVersion) }) : task;
}

/** Includes `concurrency` in the identity, because that is the only worker attribute that Temporal lists. */
export const formatWorkerIdentity = (name: string, concurrency: number): string => `${name} lanes=${concurrency}`;

export const parseWorkerConcurrency = (identity: string): number => Number(/ lanes=(\d+)$/.exec(identity)?.[1] ?? 0);

// Converts manifests and chunks between their in-memory and stored types.

import type { Column } from "../engine/types.ts";
import { formatPeriod, type Grain, type Period, parsePeriod } from "../time/period.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { Failure, Manifest, Partition, TableContents, Version, ViewSql } from "./manifest.ts";
import type { StoredChunk, StoredFailure, StoredPartition, StoredSchemaColumn, StoredVersion } from "./stored-chunk.ts";
import type { StoredManifest, StoredView } from "./stored-manifest.ts";

export const encodeColumn = (column: Column): StoredSchemaColumn => ({ name: column.name, type: column.type });

export const decodeColumn = (stored: StoredSchemaColumn): Column => ({ name: stored.name, type: stored.type });

export const encodeVersion = (version: Version): StoredVersion => ({
  logic: version.definitionHash,
  shape: version.schemaHash,
  columns: version.columns.map(encodeColumn),
  key: version.key,
});

export const decodeVersion = (stored: StoredVersion): Version => ({
  definitionHash: stored.logic,
  schemaHash: stored.shape,
  columns: stored.columns.map(decodeColumn),
  key: stored.key,
});

const encodePartition = (partition: Partition, versionIndex: number): StoredPartition => ({
  version: versionIndex,
  inputs: partition.inputs,
  rows: partition.rows,
  bytes: partition.bytes,
  object: partition.object,
  digests: partition.digests,
  verdict: partition.assertionHash,
  commit: partition.commit,
  assumed: partition.builtBeforeWatermark,
  lateData: partition.lateData,
});

const decodePartition = (stored: StoredPartition, versions: readonly Version[]): Partition => ({
  version: assertDefined(versions[stored.version], "version of a stored partition"),
  inputs: stored.inputs,
  rows: stored.rows,
  bytes: stored.bytes,
  object: stored.object,
  digests: stored.digests,
  assertionHash: stored.verdict,
  commit: stored.commit,
  builtBeforeWatermark: stored.assumed,
  lateData: stored.lateData,
});

const encodeFailure = (failure: Failure): StoredFailure => ({ recipe: failure.cacheKey, message: failure.message });

const decodeFailure = (stored: StoredFailure): Failure => ({ cacheKey: stored.recipe, message: stored.message });

/** Returns the encoded values keyed by period label, oldest first. */
function encodeByLabel<T, Stored>(
  grain: Grain,
  values: ReadonlyMap<Period, T>,
  encode: (value: T) => Stored,
): Record<string, Stored> {
  const sorted = [...values].sort(([a], [b]) => a - b);
  return Object.fromEntries(sorted.map(([period, value]) => [formatPeriod(grain, period), encode(value)]));
}

export function encodeChunk(grain: Grain, contents: TableContents): StoredChunk {
  const versionIndexes = new Map<string, number>();
  const storedVersions: StoredVersion[] = [];
  const getVersionIndex = (version: Version): number =>
    getOrCreate(
      versionIndexes,
      version.definitionHash + version.schemaHash,
      () => storedVersions.push(encodeVersion(version)) - 1,
    );
  return {
    versions: storedVersions,
    partitions: encodeByLabel(grain, contents.partitions, (partition) =>
      encodePartition(partition, getVersionIndex(partition.version)),
    ),
    failures: encodeByLabel(grain, contents.failures, encodeFailure),
  };
}

/** Chunks that are decoded with the same `versionCache` share one object for equal versions. */
export function decodeChunk(chunk: StoredChunk, versionCache = new Map<string, Version>()): TableContents {
  const [partitions, failures] = [new Map<Period, Partition>(), new Map<Period, Failure>()];
  const versions = chunk.versions.map((stored) =>
    getOrCreate(versionCache, stored.logic + stored.shape, () => decodeVersion(stored)),
  );
  for (const [label, stored] of Object.entries(chunk.partitions))
    partitions.set(parsePeriod(label), decodePartition(stored, versions));
  for (const [label, stored] of Object.entries(chunk.failures)) failures.set(parsePeriod(label), decodeFailure(stored));
  return { partitions, failures };
}

const encodeView = (view: ViewSql): StoredView => ({
  all: view.all,
  latest: view.latest,
  reads: view.reads,
  timezone: view.timezone,
});

const decodeView = (stored: StoredView): ViewSql => ({
  all: stored.all,
  latest: stored.latest,
  reads: stored.reads,
  timezone: stored.timezone,
});

export const encodeManifest = (manifest: Manifest): StoredManifest => ({
  grain: manifest.grain,
  columns: manifest.columns.map(encodeColumn),
  owner: manifest.owner,
  view: manifest.view && encodeView(manifest.view),
  trackedSince: manifest.trackedSince,
  reads: manifest.recordedInputs,
  sourceGlobs: manifest.sourceGlobs,
  chunks: manifest.chunks,
  alias: manifest.alias && { name: manifest.alias.name, target: manifest.alias.target },
});

export const decodeManifest = (stored: StoredManifest): Manifest => ({
  grain: stored.grain,
  columns: stored.columns.map(decodeColumn),
  owner: stored.owner,
  view: stored.view && decodeView(stored.view),
  trackedSince: stored.trackedSince,
  recordedInputs: stored.reads,
  sourceGlobs: stored.sourceGlobs,
  chunks: stored.chunks,
  alias: stored.alias && { name: stored.alias.name, target: stored.alias.target },
});

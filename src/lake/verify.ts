// Verifies the immutable files of a lake against a commit's metadata.

import { isPartitionColumn } from "../graph/columns.ts";
import { hashStoredFile, withDownloadedFile } from "../storage/fetch.ts";
import type { Store } from "../storage/store.ts";
import { createLazy, mapConcurrently } from "../util/concurrency.ts";
import { getErrorMessage } from "../util/errors.ts";
import { withFileReader } from "../util/file-read.ts";
import { computeFileHash } from "../util/hash.ts";
import type { PartitionChange } from "./changes.ts";
import { parseKeyHash } from "./keys.ts";
import type { DeliveryEntry } from "./ledger.ts";
import type { Partition } from "./manifest.ts";
import type { Snapshot } from "./snapshot.ts";

export interface Finding {
  /** A key in the lake, or a table and a partition. */
  readonly where: string;
  readonly message: string;
}

const loadFooterReader = createLazy(() => import("hyparquet/src/metadata.js"));

/** A Parquet file ends with its footer, the footer's length in 4 bytes, and "PAR1". */
const TRAILER_BYTES = 8;

function readFooterBytes(path: string): ArrayBuffer {
  return withFileReader(path, (readAt, fileBytes) => {
    const footerBytes = readAt(fileBytes - TRAILER_BYTES, TRAILER_BYTES).readUInt32LE() + TRAILER_BYTES;
    const length = Math.min(footerBytes, fileBytes);
    return new Uint8Array(readAt(fileBytes - length, length)).buffer;
  });
}

/** Reads the footer with hyparquet, which shares no code with DuckDB's writer. */
async function findFooterError(path: string, { rows, version }: Partition): Promise<string> {
  const { parquetMetadata, parquetSchema } = await loadFooterReader();
  try {
    const metadata = parquetMetadata(readFooterBytes(path), { geoparquet: false });
    const columnNames = parquetSchema(metadata).children.map(({ element }) => element.name);
    const dataColumnNames = columnNames.filter((name) => !isPartitionColumn(name));
    const actual = [Number(metadata.num_rows), ...dataColumnNames.sort()].join(", ");
    const expected = [rows, ...version.columns.map(({ name }) => name).sort()].join(", ");
    return actual === expected ? "" : `its footer gives the rows and columns as ${actual}, not ${expected}`;
  } catch (error) {
    return `its footer cannot be read: ${getErrorMessage(error)}`;
  }
}

/** Returns an error message for the object of `partition`, or an empty string if it is valid. */
export async function findObjectError(store: Store, key: string, partition: Partition): Promise<string> {
  const checkFile = async (path: string): Promise<string> =>
    (await computeFileHash(path)) === parseKeyHash(key)
      ? findFooterError(path, partition)
      : "its bytes do not match their checksum";
  return (await withDownloadedFile(store, key, checkFile)) ?? "it is missing";
}

export interface StoredObject extends PartitionChange {
  readonly key: string;
  readonly partition: Partition;
}

export async function listObjects(head: Snapshot, tables: readonly string[]): Promise<StoredObject[]> {
  const objectsByTable = await mapConcurrently(tables, 8, async (table) => {
    const stored = await head.readTable(table);
    if (!stored) return [];
    return [...stored.partitions].flatMap(([period, partition]) =>
      partition.object ? [{ table, grain: stored.manifest.grain, period, partition, key: partition.object }] : [],
    );
  });
  return objectsByTable.flat();
}

export async function getDeliveriesByRawKey(head: Snapshot): Promise<Map<string, DeliveryEntry>> {
  const ledger = await head.readLedger();
  return new Map(ledger.flatMap((entry) => (entry.kind === "delivery" && entry.raw ? [[entry.raw, entry]] : [])));
}

/** Returns "corrupt" or "missing" for the raw copy at `key`, or an empty string if it is valid. */
export async function checkRawCopy(store: Store, key: string): Promise<string> {
  const hash = await hashStoredFile(store, key);
  if (hash === parseKeyHash(key)) return "";
  return hash ? "corrupt" : "missing";
}

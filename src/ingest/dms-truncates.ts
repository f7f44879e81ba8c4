// DMS reports a truncate to S3 only by deleting the table's files. A lifecycle rule deletes files too, so a missing
// file has two readings. Pure.

import type { LandingFile } from "../connectors/files/list.ts";
import type { LedgerEntry } from "../lake/ledger.ts";
import { formatCount } from "../util/format.ts";
import { type FileError, groupDeliveriesByPath } from "./deliveries.ts";
import type { ResolvedInput } from "./discover/resolve-inputs.ts";

/** The files that DMS writes to S3. Its JSON comes from a stream, which has truncate records. */
const DMS_FILE_NAME = /\.(csv|parquet)(\.gz)?$/i;

/** Returns an error that blocks the table if `listing` lacks a DMS file with an active delivery. */
export function findPossibleTruncate(
  input: ResolvedInput,
  listing: readonly LandingFile[] | undefined,
  ledger: readonly LedgerEntry[],
): FileError[] {
  if (!input.detectsTruncates || !listing) return [];
  const listedPaths = new Set(listing.map(({ path }) => path));
  const { histories } = groupDeliveriesByPath(input.table, input, ledger);
  const missingPaths = [...histories].flatMap(([path, history]) =>
    history.length > 0 && !listedPaths.has(path) && DMS_FILE_NAME.test(path) ? [path] : [],
  );
  if (missingPaths.length === 0) return [];
  const { name, suffix } = input.table.defined;
  const truncateAdvice = suffix.includes("bootstrap")
    ? `remove the bootstrap and run "fde backfill ${name} --allow-removal"`
    : 'run "fde retract" on each';
  const message = `it no longer lists ${formatCount(missingPaths.length, "delivered file")}, such as ${missingPaths[0]}. DMS deletes a table's files when the table is truncated: in that case ${truncateAdvice}. If they expired or were moved away, set expires: true on this input.`;
  return [{ path: input.glob, message, blocksTable: true }];
}

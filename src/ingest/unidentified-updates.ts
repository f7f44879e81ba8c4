// A cursor that follows updates pulls an updated row again. An event table needs an identity to count that row once. Pure.

import type { DeliveryEntry } from "../lake/ledger.ts";
import type { FileError } from "./deliveries.ts";
import type { ResolvedInput } from "./discover/resolve-inputs.ts";

const UPDATE_CURSOR_NAME = /updat|modif|(?<!ex)chang|edited|revision|(?<!con)version|mtime/i;

/** Returns an error if the later of `deliveries` may repeat rows that the table cannot identify. */
export function findUnidentifiedUpdates(
  { table, options }: ResolvedInput,
  deliveries: readonly DeliveryEntry[],
): FileError[] {
  if (table.mergeStrategy !== "events" || table.holdsRejects || table.key.length > 0 || options.onChange === "append")
    return [];
  const lastPull = deliveries.at(-1);
  const { column = "", primaryKey }: { column?: string; primaryKey?: readonly string[] } = lastPull?.cursor ?? {};
  if (!lastPull || deliveries.length < 2 || primaryKey?.length !== 0 || !UPDATE_CURSOR_NAME.test(column)) return [];
  const message = `its cursor "${column}" pulls an updated row again, and neither a primary key nor \`key\` identifies that row. Set \`key\` to keep each row's last version, or onChange: "append" to count every version.`;
  return [{ path: lastPull.path, message, blocksTable: true }];
}

import type { SourceCursor } from "../../connectors/source.ts";
import { PULLS_PATH_SEGMENT } from "../../graph/source-inputs.ts";
import type { LedgerEntry } from "../../lake/ledger.ts";
import type { ResolvedInput } from "../discover/resolve-inputs.ts";
import { type RowIdentity, TABLE_SCOPE } from "../load/identity-hash.ts";

/**
 * A pulled row is identified by the primary key that the last pull recorded, and by `key` if there is none.
 * `newCursor` is that of a pull that `ledger` does not have yet.
 */
export function getRowIdentity(
  { table, pullSource }: ResolvedInput,
  inputIndex: number,
  ledger: readonly LedgerEntry[],
  newCursor?: SourceCursor,
): RowIdentity | undefined {
  if (table.keyScope === "table") return { scope: TABLE_SCOPE, primaryKey: [] };
  if (pullSource?.pullMode !== "cursor") return undefined;
  const pathPrefix = pullSource.root + PULLS_PATH_SEGMENT;
  const lastPull = ledger.findLast((entry) => entry.kind === "delivery" && entry.path.startsWith(pathPrefix));
  const { primaryKey }: SourceCursor = newCursor ?? ((lastPull?.kind === "delivery" && lastPull.cursor) || {});
  const usesKey = table.key.length > 0 && table.keyScope !== "period";
  return primaryKey && (primaryKey.length > 0 || usesKey) ? { scope: inputIndex, primaryKey } : undefined;
}

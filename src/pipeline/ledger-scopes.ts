// The first steps of `verify --recompute`, `verify --repair` and `erase`, which must not ingest new deliveries.

import { type IngestResult, indexLedgerDeliveries } from "../ingest/ingest.ts";
import { loadFullTableState, resolveTableScopes, type TableScopes } from "../planner/prune-months.ts";
import type { RunContext } from "./run-context.ts";

/** Resolves the table scopes from the ledger alone. It lists no source file, pulls nothing, and prunes no month. */
export async function resolveLedgerScopes(
  context: RunContext,
): Promise<{ scopes: TableScopes; deliveries: IngestResult }> {
  const tableState = await loadFullTableState(context);
  const deliveries = await indexLedgerDeliveries(context);
  return { scopes: await resolveTableScopes(context, tableState, deliveries.deliveryIndexes), deliveries };
}

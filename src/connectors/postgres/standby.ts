// A standby has no locks or backends of the primary, and its snapshot ends at the last completed transaction ID. A
// transaction that wrote after that one, or has not written yet, may already hold a cursor value, and is invisible.

import type { Client } from "pg";
import type { PostgresInput } from "../../definition/source-inputs.ts";
import { FdeError } from "../../util/errors.ts";

/** Throws a data error if `client` reads a standby and no explicit `lookback` bounds the primary's transactions. */
export async function checkStandbyLookback(client: Client, { cursor, lookback }: PostgresInput): Promise<void> {
  if (lookback !== undefined) return;
  const { rows } = await client.query<{ is_standby: boolean }>("SELECT pg_catalog.pg_is_in_recovery() AS is_standby");
  if (rows[0]?.is_standby)
    throw new FdeError(
      "data",
      `its server is a standby, which does not show the primary's open transactions, so cursor "${cursor}" could skip their rows. Set url to the primary, or set lookback to more than the cursor can advance during the primary's longest transaction.`,
    );
}

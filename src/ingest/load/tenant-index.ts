// Each tenant of a snapshot event delivers on its own, so one tenant's delivery must not supersede another's.

import { listCaptureNames } from "../../graph/glob.ts";
import { splitGlob } from "../../graph/glob-regex.ts";
import { listHiveFields } from "../../graph/path-fields.ts";
import type { SourceInput, SourceTable } from "../../graph/types.ts";
import { FILE_INDEX } from "../../sql/internal-names.ts";
import { buildIntegerLookupSql } from "../../sql/quote.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { DATE } from "../file-names.ts";
import { createTenantParser, type Tenant } from "../tenants.ts";
import type { ReadableDelivery } from "./assign-period.ts";

/** Omits the directories below a date, which divide one export. */
function createSnapshotTenantParser(table: SourceTable, { glob }: SourceInput): (path: string) => Tenant {
  // No hash covers `expect`, so it must not affect the rows.
  const parseTenant = createTenantParser(table, { glob, options: {} });
  const [baseLength, captureNames] = [splitGlob(glob).base.length, listCaptureNames(glob)];
  return (path) => {
    const dateIndex = path.slice(baseLength).search(DATE);
    const exportFields = dateIndex < 0 ? [] : listHiveFields(path.slice(baseLength + dateIndex));
    return parseTenant(path).filter(
      ([name]) => captureNames.includes(name) || !exportFields.some(([exportName]) => exportName === name),
    );
  };
}

/** Returns an expression that numbers the tenant of each row's file. */
export function buildTenantIndexSql(table: SourceTable, files: readonly ReadableDelivery[]): string {
  const parsers = table.sourceInputs.map((input) => createSnapshotTenantParser(table, input));
  const indexesByTenant = new Map<string, number>();
  const indexes = files.map(({ inputIndex, name }) => {
    const tenant = assertDefined(parsers[inputIndex], "tenant parser")(name);
    return getOrCreate(indexesByTenant, JSON.stringify(tenant), () => indexesByTenant.size);
  });
  return buildIntegerLookupSql(indexes, FILE_INDEX);
}

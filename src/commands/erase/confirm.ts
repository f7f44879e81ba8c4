// Verifies an erasure by searching the remaining data for the value, independently of the code that removed it.

import { isErasedColumn, isErasedSql } from "../../ingest/erasure/matcher.ts";
import type { ErasedValue, Erasure } from "../../lake/ledger.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Finding } from "../../lake/verify.ts";
import type { Session } from "../../pipeline/session.ts";
import { readPublishFormats } from "../../publish/enabled-formats.ts";
import { republishTables } from "../../publish/publish.ts";
import { checkHiveFiles } from "../../publish/verify.ts";
import { buildParquetScanSql } from "../../sql/quote.ts";
import { withLocalPaths } from "../../storage/store.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";

const FILE_BATCH_SIZE = 256;

/** Lists the value under each name that `table` may have for it. Unless scoped, its name applies to every table. */
export const listErasedValues = (
  { column, salt, hashes, scoped, sources = [] }: Erasure,
  table: string,
): ErasedValue[] =>
  [...(scoped ? [] : [column]), ...sources.flatMap((source) => (source.table === table ? [source.column] : []))].map(
    (name) => ({ column: name, salt, hashes }),
  );

async function countErasedRows(
  { services }: Session,
  head: Snapshot,
  table: string,
  erased: readonly ErasedValue[],
): Promise<number> {
  const partitions = [...assertDefined(await head.readTable(table), "stored table").partitions.values()];
  let rowCount = 0;
  for (const version of deduplicate(partitions.map((partition) => partition.version))) {
    if (!version.columns.some(({ name }) => isErasedColumn(erased, name))) continue;
    const objects = partitions.flatMap((partition) =>
      partition.version === version && partition.object ? [partition.object] : [],
    );
    while (objects.length > 0) {
      const [countRow] = await withLocalPaths(head.store, objects.splice(0, FILE_BATCH_SIZE), (paths) =>
        services.engine.queryRows<{ rows: number }>(
          `SELECT count(*)::DOUBLE AS rows FROM ${buildParquetScanSql([...paths.values()])}
          WHERE ${isErasedSql(version.columns, erased)}`,
        ),
      );
      rowCount += assertDefined(countRow, "count row").rows;
    }
  }
  return rowCount;
}

/** Replaces or removes published files that do not match `head`, and returns the remaining findings. */
export async function confirmErased(session: Session, head: Snapshot, erasure: Erasure, tables: readonly string[]) {
  const { config } = session.graph;
  const findings: Finding[] = [];
  for (const table of Object.keys(head.tables)) {
    const matchCount = await countErasedRows(session, head, table, listErasedValues(erasure, table));
    const message = `${matchCount} of its rows still have the value. If its definition generates them, change it and erase again.`;
    if (matchCount > 0) findings.push({ where: table, message });
  }
  const mismatches = (await checkHiveFiles(head, tables, session.services.signal)).flatMap(
    (mismatch) => mismatch ?? [],
  );
  const changes = mismatches.flatMap(({ change }) => change ?? []);
  if (!(await readPublishFormats(head, config.publish)).includes("hive"))
    await head.store.delete(mismatches.flatMap(({ change, where }) => (change ? [where] : [])));
  else if (changes.length > 0) await republishTables(head, { ...session.services, config }, changes);
  return [...findings, ...mismatches.filter(({ change }) => !change).map(({ where, message }) => ({ where, message }))];
}

// Locates Iceberg and Delta tables. The code in `table-format/` is loaded only if there is such a table.

import type { Config } from "../definition/config.ts";
import { TABLE_FORMATS, type TableFormat } from "../definition/table-formats/registry.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import { getTableFormatPrefix } from "../lake/keys.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { listViewNames } from "../query/views.ts";
import type { ObjectInfo, Store } from "../storage/store.ts";
import { groupBy } from "../util/collections.ts";
import type { PublishFormats } from "./enabled-formats.ts";

/** One table in one format. */
export interface PublishedTable {
  readonly format: TableFormat;
  readonly table: string;
  /** Its files, if they have been listed. */
  readonly files?: readonly ObjectInfo[] | undefined;
}

export interface PublishOptions {
  readonly config: Config;
  readonly checksums: ChecksumVerifier;
  readonly signal?: AbortSignal | undefined;
}

/** The file, relative to a table's directory, that holds the number of its latest version. */
export const HINT_NAMES: Readonly<Record<TableFormat, string>> = {
  iceberg: "metadata/version-hint.text",
  delta: "_fde/version-hint.text",
};

export const getTablePrefix = ({ format, table }: PublishedTable): string => `${getTableFormatPrefix(format)}${table}/`;

export const listPublishedTables = (formats: PublishFormats, tables: readonly string[]): PublishedTable[] =>
  TABLE_FORMATS.filter((format) => formats.includes(format)).flatMap((format) =>
    tables.map((table) => ({ format, table })),
  );

/** Lists every published table that has at least one file. */
export async function listExistingTables(store: Store): Promise<PublishedTable[]> {
  const listFormatTables = async (format: TableFormat): Promise<PublishedTable[]> => {
    const filesByTable = groupBy(await store.list(getTableFormatPrefix(format)), ({ key }) => key.split("/")[2] ?? "");
    return [...filesByTable].map(([table, files]) => ({ format, table, files }));
  };
  return (await Promise.all(TABLE_FORMATS.map(listFormatTables))).flat();
}

/** Lists every published table that has a file, or that `formats` may require. */
export async function listAllPublishedTables(snapshot: Snapshot, formats: PublishFormats): Promise<PublishedTable[]> {
  const existing = await listExistingTables(snapshot.store);
  const existingPrefixes = new Set(existing.map(getTablePrefix));
  const absent = listPublishedTables(formats, listViewNames(snapshot)).filter(
    (publishedTable) => !existingPrefixes.has(getTablePrefix(publishedTable)),
  );
  return [...existing, ...absent.map((publishedTable) => ({ ...publishedTable, files: [] }))];
}

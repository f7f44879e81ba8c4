// Describes how an input reads an erased column, for the ledger. It omits what contains a secret, and keeps a hash of it.

import { containsSecret } from "../../definition/secrets/redact.ts";
import { getOwnerName, type SourceColumn, type SourceTable } from "../../graph/types.ts";
import type { ErasureSource } from "../../lake/erasure-source.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import { computeHash } from "../../util/hash.ts";

/** A source input, with the specification for reading its files. */
export interface InputReader {
  readonly table: SourceTable;
  readonly glob: string;
  readonly spec: FileSpec;
}

type RecordFormat = Partial<Pick<FileSpec, "options" | "stream">> & Pick<ErasureSource, "selectionHash">;

export const isPositional = ({ options, stream }: RecordFormat): boolean =>
  options?.header === false || stream?.format === "dms";

/** Identifies which of a file's records are read: a sheet, a JSON path, or the tables of a change stream. */
export const hashSelection = ({ options, stream, selectionHash }: RecordFormat): string =>
  selectionHash ?? computeHash(JSON.stringify([options?.sheet, options?.records, stream?.table]));

const hasSecretSql = ({ sql }: SourceColumn): boolean => sql !== undefined && containsSecret(sql);

/** Describes how `reader` reads `column`. The other columns are included only if it cannot be read without them. */
export function createErasureSource({ table, glob, spec }: InputReader, column: SourceColumn): ErasureSource {
  const needsAllColumns = column.sql !== undefined || spec.stream !== undefined || isPositional(spec);
  const columns = needsAllColumns ? spec.columns : [{ ...column, optional: true }];
  const options = Object.entries(spec.options);
  const publicOptions = options.filter(([, value]) => !containsSecret(JSON.stringify(value ?? null)));
  return {
    table: getOwnerName(table),
    glob,
    column: column.name,
    columns: columns.map((other) => (hasSecretSql(other) ? { ...other, sql: "NULL" } : other)),
    options: Object.fromEntries(publicOptions),
    stream: spec.stream,
    sqlHash: column.sql !== undefined && columns.some(hasSecretSql) ? computeHash(column.sql) : undefined,
    selectionHash: publicOptions.length < options.length ? hashSelection(spec) : undefined,
  };
}

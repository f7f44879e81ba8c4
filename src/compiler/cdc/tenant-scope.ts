// A truncate has no values but those that its path supplies. They name its tenant, whose rows alone it removes.

import { listCaptureNames } from "../../graph/glob.ts";
import { VERSION_DIRECTORY } from "../../graph/path-fields.ts";
import type { SourceColumn } from "../../graph/types.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { MergeInputs } from "./merge.ts";

/** Returns true if a path's value for the column says when or how a file was written, and not whose rows it has. */
const describesFile = ({ type, fields }: SourceColumn): boolean =>
  /^(DATE|TIME)/.test(type) || fields.some((field) => VERSION_DIRECTORY.test(`${field}=`) || field === "partition");

/** Lists the entity's columns whose value in a path names a tenant. */
export function listTenantColumns({ changes, columns, key }: MergeInputs): string[] {
  return changes.reads
    .filter(({ name, sql, from }) => !sql && from !== "file" && columns.some((column) => column.name === name))
    .filter((column) => !/[[(]/.test(column.type) && (key.includes(column.name) || !describesFile(column)))
    .map(({ name }) => name);
}

/** Builds an expression for the tenant of a truncate, as a list of texts. It is null for any other change. */
export const buildTruncatedTenantSql = (tenantColumns: readonly string[]): string =>
  `CASE WHEN _op = 'truncate' THEN [${tenantColumns.map((name) => `${quoteIdentifier(name)}::VARCHAR`)}]::VARCHAR[] END`;

/** Builds a condition that is true if the current row belongs to the tenant `tenantSql`. */
export const buildIsInTenantSql = (tenantColumns: readonly string[], tenantSql: string): string =>
  tenantColumns
    .map((name, index) => [`${tenantSql}[${index + 1}]`, `${quoteIdentifier(name)}::VARCHAR`])
    .map(([expected, actual]) => `(${expected} IS NULL OR ${expected} IS NOT DISTINCT FROM ${actual})`)
    .join(" AND ") || "true";

/** Builds an expression for the tenant of a change that has all its values: those of them that its path supplies. */
export function buildPathTenantSql(mergeInputs: MergeInputs): string {
  const { reads, sourceInputs } = mergeInputs.changes;
  const normalizeName = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");
  const captureNames = sourceInputs.flatMap(({ glob }) => listCaptureNames(glob)).map(normalizeName);
  const pathSql = "'/' || regexp_replace(lower(_file), '[-_ ]', '', 'g')";
  const items = listTenantColumns(mergeInputs).map((name) => {
    const conditions = (reads.find((column) => column.name === name)?.fields ?? [])
      .map(normalizeName)
      .map((field) => (captureNames.includes(field) ? "true" : `contains(${pathSql}, ${quoteLiteral(`/${field}=`)})`));
    return `CASE WHEN ${conditions.join(" OR ")} THEN ${quoteIdentifier(name)}::VARCHAR END`;
  });
  return `[${items}]::VARCHAR[]`;
}

// A tenant is the part of a table that a path names, such as `region=eu`. Each tenant delivers on its own. Pure.

import type { FileOptions } from "../definition/source-inputs.ts";
import { listCaptureNames } from "../graph/glob.ts";
import { createPathFieldParser, VERSION_DIRECTORY } from "../graph/path-fields.ts";
import type { SourceInput, SourceTable } from "../graph/types.ts";
import { findFieldCandidates, normalizeFieldName } from "../readers/match.ts";
import { compareAscending, getOrCreate } from "../util/collections.ts";
import { DATE } from "./file-names.ts";

type TenantField = readonly [name: string, value: string | null];

/** Sorted by name. Empty if the path names no tenant. */
export type Tenant = readonly TenantField[];

const isSameField = (a: string, b: string): boolean => normalizeFieldName(a) === normalizeFieldName(b);

/** Lists each value of the option `expect` or `retired`. */
export const listOptionFields = (option: FileOptions["expect"] = {}): TenantField[] =>
  Object.entries(option).flatMap(([name, values]) =>
    values.map((value) => [name, value === null ? null : String(value)] as const),
  );

export const hasField = (tenant: Tenant, [name, value]: TenantField): boolean =>
  tenant.some(([otherName, otherValue]) => otherValue === value && isSameField(otherName, name));

export const formatTenant = (tenant: Tenant): string => tenant.map(([name, value]) => `${name}=${value}`).join("/");

/** Returns true if `tenant` has a value that is retired, or that a list in `expect` omits. */
export const isRetired = (tenant: Tenant, { expect = {}, retired }: FileOptions): boolean =>
  listOptionFields(retired).some((field) => hasField(tenant, field)) ||
  Object.entries(expect).some(
    ([name, values]) =>
      tenant.some(([otherName]) => isSameField(otherName, name)) &&
      !listOptionFields({ [name]: values }).some((field) => hasField(tenant, field)),
  );

/** Returns a function that gives a path's tenant: the fields that are expected, captured or read by a column. */
export function createTenantParser({ reads, order }: SourceTable, { glob, options }: SourceInput) {
  const parseFields = createPathFieldParser(glob);
  const captureNames = listCaptureNames(glob);
  const columns = reads.filter(({ from }) => from !== "file");
  const classifyName = (name: string): "expected" | "inferred" | "ignored" => {
    if (Object.keys(options.expect ?? {}).some((expectedName) => isSameField(expectedName, name))) return "expected";
    const candidates = findFieldCandidates([name], columns);
    const readers = columns.filter((_, index) => candidates[index]?.length);
    // Such a field says when a file was written, and not whose rows it has.
    const isVersion =
      VERSION_DIRECTORY.test(`${name}=`) ||
      readers.some((column) => /^(DATE|TIME)/.test(column.type) || order.includes(column.name));
    return !isVersion && (readers.length > 0 || captureNames.includes(name)) ? "inferred" : "ignored";
  };
  const kindsByName = new Map<string, ReturnType<typeof classifyName>>();
  return (path: string): Tenant =>
    [...parseFields(path)]
      .flatMap(([name, [value = null]]): TenantField[] => {
        const kind = getOrCreate(kindsByName, name, () => classifyName(name));
        return kind === "expected" || (kind === "inferred" && !DATE.test(value ?? "")) ? [[name, value]] : [];
      })
      .sort(([a], [b]) => compareAscending(a, b));
}

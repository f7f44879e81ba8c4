// Checks which of the lake's column types each table format can read from the lake's objects.

import type { Config } from "../definition/config.ts";
import { filterTableFormats, getCapabilities, type TableFormat } from "../definition/table-formats/registry.ts";
import { type Field, flattenFields, parseFields } from "../engine/type-tree.ts";
import { computeFieldId } from "../engine/types.ts";
import { groupBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { isView, type Table } from "./types.ts";

/** Returns the name of the primitive `type` in `format`, or undefined if the format does not support it. */
export const getFormatTypeName = (format: TableFormat, type: string): string | undefined =>
  getCapabilities(format).mapType(type);

export const SIGNED_EQUIVALENTS: Readonly<Record<string, string>> = {
  UTINYINT: "SMALLINT",
  USMALLINT: "INTEGER",
  UINTEGER: "BIGINT",
  UBIGINT: "DECIMAL(20,0)",
};

/** Returns the primitive `type` if `format` supports it, and otherwise a type that can represent all its values. */
export const getStorageType = (format: TableFormat, type: string): string =>
  getFormatTypeName(format, type) ? type : (SIGNED_EQUIVALENTS[type] ?? "VARCHAR");

function describeFieldIdCollisions(fields: readonly Field[], formatName: string): string[] {
  const fieldsById = groupBy(fields, ({ name }) => computeFieldId(name));
  return [...fieldsById.values()]
    .filter((group) => group.length > 1)
    .map((group) => group.map(({ name }) => `"${name}"`).join(" and "))
    .map((names) => `the fields ${names} would share an id in ${formatName}. Rename one.`);
}

/** Throws a usage error if a format in `publish` could not read the objects of `table` without conversion. */
export function checkPublishable(table: Table, publish: Config["publish"]): void {
  const formats = filterTableFormats(publish);
  if (formats.length === 0 || table.owner || isView(table)) return;
  const fields = flattenFields(parseFields(table.columns));
  const typeErrors = fields.flatMap(({ name, type }) => {
    const format = typeof type === "string" && formats.find((candidate) => !getFormatTypeName(candidate, type));
    if (!format) return [];
    const suggestedType =
      getStorageType(format, type) +
      (type === "TIMESTAMP_NS" ? ", or TIMESTAMP if microsecond precision is enough" : "");
    return [`column "${name}" is of type ${type}, which "${format}" in publish cannot hold. Make it ${suggestedType}.`];
  });
  const formatWithIds = formats.map(getCapabilities).find(({ matchesColumnsById }) => matchesColumnsById);
  const collisionErrors = formatWithIds ? describeFieldIdCollisions(fields, formatWithIds.displayName) : [];
  if (typeErrors.length + collisionErrors.length > 0) throwUsageError([...typeErrors, ...collisionErrors].join(" "));
}

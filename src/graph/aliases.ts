// Resolves table aliases. Once `arr` is an alias of `arr_v2`, the table that is defined as `arr` is named `arr_v1`.
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import type { Aliases, Table } from "./types.ts";

export const FIRST_VERSION_SUFFIX = "_v1";

/** Returns the name of a defined table in a lake that has `aliases`. */
export const getLakeTableName = ({ name, suffix }: Table["defined"], aliases: Aliases): string =>
  (Object.hasOwn(aliases, name) ? name + FIRST_VERSION_SUFFIX : name) + suffix;

/** Maps each name by which a table can be read to the name under which it is defined. */
export function resolveTableNames(definedTables: readonly Table["defined"][], aliases: Aliases): Map<string, string> {
  const definedNames = new Map(
    definedTables.map(({ name, suffix }) => [name + FIRST_VERSION_SUFFIX + suffix, name + suffix]),
  );
  for (const { name, suffix } of definedTables)
    if (!Object.hasOwn(aliases, name)) definedNames.set(name + suffix, name + suffix);
  for (const [alias, target] of Object.entries(aliases)) {
    for (const { name, suffix } of definedTables) {
      if (name === target || (name === alias && target === alias + FIRST_VERSION_SUFFIX))
        definedNames.set(alias + suffix, name + suffix);
    }
  }
  return definedNames;
}

/** Returns the error message for one entry of `aliases.json`, or undefined if the entry is valid. */
export function findAliasError(
  alias: string,
  target: string,
  aliases: Aliases,
  definedNames: readonly string[],
): string | undefined {
  const firstVersionName = alias + FIRST_VERSION_SUFFIX;
  if (alias.endsWith("_latest")) return `"${alias}" is reserved for a view. Choose another name.`;
  if (definedNames.includes(alias) && definedNames.includes(firstVersionName))
    return `both "${alias}" and "${firstVersionName}" are defined. Rename one of them.`;
  if (Object.hasOwn(aliases, target))
    return `"${alias}" refers to "${target}", which is itself an alias. Use the table's name.`;
  const exists = definedNames.includes(target) || (target === firstVersionName && definedNames.includes(alias));
  return exists
    ? undefined
    : `"${alias}" refers to "${target}", but there is no such table. ${suggestName(target, definedNames)}`;
}

/** Lists each alias with its table. An entity's alias also applies to its `_changes` table. */
export function listAliasedTables({ tables, aliases }: { tables: readonly Table[]; aliases: Aliases }) {
  return Object.entries(aliases).flatMap(([alias, target]) =>
    tables
      .filter(({ name, defined, owner }) => !owner && name === target + defined.suffix)
      .map((table) => ({ name: alias + table.defined.suffix, alias: { name: alias, target }, table })),
  );
}

/** Returns the visible table that `name` refers to, after resolving aliases. */
export function findTable(
  { tables, aliases }: { tables: readonly Table[]; aliases: Aliases },
  name: string,
): Table | undefined {
  const visibleTables = tables.filter(({ owner }) => !owner);
  const definedName = resolveTableNames(
    visibleTables.map(({ defined }) => defined),
    aliases,
  ).get(name);
  return visibleTables.find(({ defined }) => defined.name + defined.suffix === definedName);
}

export function requireTable(graph: { tables: readonly Table[]; aliases: Aliases }, name: string): Table {
  const listKnownNames = () =>
    [...graph.tables.filter(({ owner }) => !owner), ...listAliasedTables(graph)].map((table) => table.name);
  return (
    findTable(graph, name) ?? throwUsageError(`There is no table "${name}". ${suggestName(name, listKnownNames())}`)
  );
}

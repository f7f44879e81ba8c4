import { readAliases, writeAliases } from "../definition/loader/aliases.ts";
import { TABLE_NAME } from "../definition/table-name.ts";
import { FIRST_VERSION_SUFFIX, findTable } from "../graph/aliases.ts";
import { isVisibleTable } from "../graph/types.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { findSwitchedTables } from "../pipeline/alias-switch.ts";
import { readBranchPromotions } from "../pipeline/branch-promotions.ts";
import type { Report } from "../pipeline/run-report.ts";
import { loadHead, type Session } from "../pipeline/session.ts";
import { hasErrorKind, throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { executeRun } from "./backfill.ts";

export interface PromoteOptions {
  /** The alias that will resolve to the table. The default is the table's name without its version suffix, such as `_v2`. */
  readonly as?: string | undefined;
  readonly dryRun?: boolean | undefined;
}

export const hasSwitched = ({ problems }: Report): boolean => !problems.some(({ state }) => state === "unswitched");

/** Points an alias at `tableName` for queries, published directories and models. The switch is atomic. */
export async function promoteTable(
  session: Session,
  tableName: string,
  { as, dryRun }: PromoteOptions,
): Promise<Report> {
  const { dir } = session.services;
  const names = session.graph.tables.flatMap(({ name, defined }) => (defined.suffix ? [] : [name]));
  const table = findTable(session.graph, tableName);
  if (!table || table.defined.suffix)
    throwUsageError(`There is no table "${tableName}" to promote. ${suggestName(tableName, names)}`);
  const alias =
    as ??
    /^(.+)_v\d+$/.exec(tableName)?.[1] ??
    throwUsageError(`"${tableName}" does not end in a version, such as _v2. Specify the alias with --as.`);
  if (!TABLE_NAME.test(alias))
    throwUsageError(`--as must be lower-case letters, digits and underscores, but is "${alias}".`);

  const isMainBranch = session.branch === MAIN_BRANCH;
  const writesFile = isMainBranch && !dryRun;
  const previousAliases = readAliases(dir);
  const aliases = {
    ...previousAliases,
    ...(isMainBranch ? {} : await readBranchPromotions(await loadHead(session))),
    [alias]: table.defined.name === alias ? alias + FIRST_VERSION_SUFFIX : table.name,
  };
  const graph = await session.loadGraphWithAliases(aliases);
  // Writes the file before the commit. Otherwise a backfill could see the old file and revert the lake's alias.
  if (writesFile) writeAliases(dir, aliases);
  let shouldKeepAliases = false;
  try {
    const tables = [...findSwitchedTables(graph, [alias])].filter(isVisibleTable);
    const command = `promote ${tableName}${as ? ` --as ${as}` : ""}`;
    const report = await executeRun(
      session,
      { command, allowsRestatement: true, promotedAliases: aliases, promotedName: alias },
      { tables, dryRun },
    );
    shouldKeepAliases = hasSwitched(report);
    return report;
  } catch (error) {
    // A usage error precedes the commit. After any other, the commit may exist, so the file keeps the new alias.
    shouldKeepAliases = !hasErrorKind(error, "usage");
    throw error;
  } finally {
    if (!shouldKeepAliases && writesFile) writeAliases(dir, previousAliases);
  }
}

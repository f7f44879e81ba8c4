// Chooses the aliases under which a request runs. Only a backfill or a promotion may change an alias's target in the
// lake, so a scheduler that has not seen the latest aliases.json cannot revert a switch.

import { readAliases } from "../definition/loader/aliases.ts";
import { findTable, listAliasedTables } from "../graph/aliases.ts";
import type { Aliases, Graph } from "../graph/types.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { includeUpstream, type Request } from "../planner/request.ts";
import { DefinitionError } from "../util/errors.ts";
import { checkAliasReversals } from "./alias-history.ts";
import { findChangedAliases, findSwitchBlocker, findSwitchedTables, readLakeAliases } from "./alias-switch.ts";
import { readBranchPromotions } from "./branch-promotions.ts";
import { buildRequest } from "./request.ts";
import type { BackfillOptions, RunSpec } from "./run-options.ts";
import type { Session } from "./session.ts";

/**
 * Reads aliases.json again, since a concurrent promotion may have changed it. If it is invalid or does not match the
 * session's definitions, returns the aliases loaded with those definitions, or throws if `requiresLatest` is set.
 * `overrides` take precedence over the file.
 */
async function readDesiredAliases(session: Session, overrides: Aliases, requiresLatest = false): Promise<Aliases> {
  try {
    return (await session.loadGraphWithAliases({ ...readAliases(session.services.dir), ...overrides })).aliases;
  } catch (error) {
    if (requiresLatest || !(error instanceof DefinitionError)) throw error;
    return session.graph.aliases;
  }
}

/** Returns the project's graph under the lake's current aliases. */
export const loadLakeGraph = async (session: Session, snapshot: Snapshot): Promise<Graph> =>
  session.loadGraphWithAliases(await readLakeAliases(snapshot, await readDesiredAliases(session, {})));

/** Returns the names of the project's tables and aliases. */
export const getDefinedNames = (graph: Graph): Set<string> =>
  new Set([...graph.tables, ...listAliasedTables(graph)].map(({ name }) => name));

/** Returns the tables, including hidden ones, that are in the lake but not defined in the project. */
export function findUndefinedTables({ tables }: Snapshot, graph: Graph): string[] {
  const definedNames = getDefinedNames(graph);
  return Object.keys(tables).filter((name) => !definedNames.has(name));
}

/** A request, and the project's graph under the aliases that the request uses. */
export interface RunTarget {
  readonly graph: Graph;
  readonly request: Request;
}

/** Aliases that differ from the lake's, and the reason why the run does not switch them. */
export interface BlockedSwitch {
  readonly names: readonly string[];
  readonly reason: string;
}

export interface AliasResolution {
  readonly target: RunTarget;
  /** The aliases that `target` switches. */
  readonly switchedNames: readonly string[];
  /** Set if aliases differ from the lake's, but the request is not allowed to switch them. */
  readonly blockedSwitch?: BlockedSwitch | undefined;
  /** The lake's aliases, under which the request runs if the switch fails. */
  readonly currentAliases: Aliases;
}

export async function resolveTarget(
  session: Session,
  aliases: Aliases,
  { allowsRestatement }: RunSpec,
  options: BackfillOptions,
): Promise<RunTarget> {
  const graph = await session.loadGraphWithAliases(aliases);
  return { graph, request: buildRequest({ ...session, graph }, options, allowsRestatement) };
}

/** Chooses between the project's aliases and the lake's. A switch adds the aliases' readers to the request. */
export async function resolveAliases(
  session: Session,
  snapshot: Snapshot,
  spec: RunSpec,
  options: BackfillOptions,
): Promise<AliasResolution> {
  const promotions = options.switchAliases ? {} : await readBranchPromotions(snapshot);
  // A request that may switch an alias must not use an outdated aliases.json.
  const desiredAliases =
    spec.promotedAliases ?? (await readDesiredAliases(session, promotions, spec.allowsRestatement));
  const currentAliases = await readLakeAliases(snapshot, desiredAliases);
  const changedNames = findChangedAliases(currentAliases, desiredAliases);
  if (changedNames.length > 0) {
    const { graph, request } = await resolveTarget(session, desiredAliases, spec, options);
    const requiredTables = includeUpstream(graph, request.tables);
    const coversAliases = changedNames.every((name) => {
      const table = findTable(graph, name);
      return !table || requiredTables.has(table.name);
    });
    if (spec.promotedAliases || (request.allowsRestatement && coversAliases)) {
      const implicitNames = options.switchAliases ? [] : changedNames.filter((name) => name !== spec.promotedName);
      checkAliasReversals(snapshot, implicitNames, currentAliases, desiredAliases);
      const tables = new Set([...request.tables, ...findSwitchedTables(graph, changedNames)]);
      return { target: { graph, request: { ...request, tables } }, switchedNames: changedNames, currentAliases };
    }
  }
  return {
    target: await resolveTarget(session, currentAliases, spec, options),
    switchedNames: [],
    blockedSwitch:
      changedNames.length > 0
        ? { names: changedNames, reason: 'only "fde backfill" or "fde promote" switches an alias' }
        : undefined,
    currentAliases,
  };
}

/** Returns undefined if the run switches no alias, or if `plans` leave the new tables and their readers complete. */
export async function findFailedSwitch(
  snapshot: Snapshot,
  { target, switchedNames: names }: AliasResolution,
  plans: ReadonlyMap<string, TablePlan>,
): Promise<BlockedSwitch | undefined> {
  const reason = names.length > 0 ? await findSwitchBlocker(snapshot, target.graph, names, plans) : undefined;
  return reason ? { names, reason } : undefined;
}

// Pulls rows from databases and functions. Each result becomes an ordinary delivery.

import { statSync } from "node:fs";
import type { PullContext, PullResult } from "../../connectors/source.ts";
import { loadSourceConnector } from "../../connectors/source-registry.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import type { Period } from "../../time/period.ts";
import { getPeriodBounds } from "../../time/zone.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, FdeError, hasErrorKind } from "../../util/errors.ts";
import { computeFileHash } from "../../util/hash.ts";
import type { DeliveryServices, Services } from "../context.ts";
import { withLocalDeliveries } from "../load/local-files.ts";
import { getPullBounds, hasWrongBounds, type PlannedPull } from "./plan-pulls.ts";
import type { RawFileStore } from "./raw-store.ts";
import type { ResolvedInput } from "./resolve-inputs.ts";

export type PullServices = DeliveryServices & Services<"engines" | "timezone" | "signal">;

export interface PullOptions {
  readonly rawFiles: RawFileStore;
  /** The inputs of every table in the project. */
  readonly allInputs: readonly ResolvedInput[];
  /** The period passed to a function whose table has no periods. */
  readonly lastDay: Period;
  readonly isRetracted: (path: string) => boolean;
}

export interface PullOutcome {
  readonly pull: PlannedPull;
  /** Undefined if nothing is new. */
  readonly delivery?: DeliveryEntry | undefined;
  readonly failure?: string | undefined;
  readonly isPassing?: boolean;
}

const SOURCE_CONCURRENCY = 4;

/** Throws if another source has the same ledger path. Paths have no host, so each would get the other's rows. */
async function checkUniqueName(
  { glob, pullSource }: ResolvedInput,
  allInputs: readonly ResolvedInput[],
): Promise<void> {
  const { definition } = assertDefined(pullSource, "pull source");
  const connector = await loadSourceConnector(definition);
  const identity = connector.getIdentity(definition);
  // A glob starts with its source's kind, so inputs with equal globs have the same connector.
  const conflictingInput = allInputs.find(
    (other) =>
      other.glob === glob && other.pullSource && connector.getIdentity(other.pullSource.definition) !== identity,
  );
  if (conflictingInput)
    throw new FdeError(
      "data",
      `another source, in ${conflictingInput.table.defined.name}, has the same name. Give one of them a \`name\` that is unique.`,
    );
}

function createPullContext(services: PullServices): PullContext {
  const { engine, engines, tempFiles, timezone, signal } = services;
  const withPullFiles: PullContext["withPullFiles"] = (pulls, work) =>
    withLocalDeliveries(services, pulls, (files) => work(files.map(({ local }) => local)));
  return { engine, engines, tempFiles, timezone, signal, withPullFiles };
}

/** Calls the source's connector. May return undefined if the result equals that of the previous pull. */
async function pullFromConnector(
  services: PullServices,
  { input, period, previousPulls }: PlannedPull,
  lastDay: Period,
): Promise<PullResult<object> | undefined> {
  const { definition, pullMode } = assertDefined(input.pullSource, "pull source");
  const connector = await loadSourceConnector(definition);
  const grain = pullMode === "period" ? input.table.grain : "day";
  const bounds =
    period === undefined
      ? getPeriodBounds(services.timezone, grain, lastDay)
      : getPullBounds(input.table, services.timezone, period);
  const spec = { period: period ?? lastDay, grain, bounds, previousPulls };
  return connector.pull(definition, spec, createPullContext(services));
}

async function pullDelivery(
  services: PullServices,
  { rawFiles, lastDay, isRetracted }: PullOptions,
  pull: PlannedPull,
): Promise<DeliveryEntry | undefined> {
  const { path, snapshotDate, input } = pull;
  const period = input.pullSource?.pullMode === "period" ? pull.period : undefined;
  const bounds = period === undefined ? undefined : getPullBounds(input.table, services.timezone, period);
  const timestamp = new Date().toISOString();
  const result = await pullFromConnector(services, pull, lastDay);
  const lastPull = pull.previousPulls.at(-1);
  if (!result?.cursor && lastPull && (!result || result.stamp === lastPull.stamp)) {
    const isNewSnapshot = snapshotDate ? snapshotDate !== lastPull.snapshotDate : false;
    const isRedelivery = isRetracted(path) && input.pullSource?.pullMode !== "whole";
    const hasNewBounds = period !== undefined && hasWrongBounds(lastPull, services.timezone, input.table, period);
    return isNewSnapshot || isRedelivery || hasNewBounds
      ? { ...lastPull, at: timestamp, snapshotDate, bounds }
      : undefined;
  }
  if (!result) return undefined;
  const { local, stamp, cursor } = result;
  const [hash, bytes] = [await computeFileHash(local), statSync(local).size];
  const raw = await rawFiles.addFile({ name: path, local, hash }, cursor);
  return {
    kind: "delivery",
    path,
    hash,
    bytes,
    raw,
    tombstones: rawFiles.getTombstones(hash, pull.path),
    stamp,
    at: timestamp,
    snapshotDate,
    bounds,
    cursor: cursor && (await rawFiles.redactCursor(cursor)),
  };
}

/** Executes `pulls`, one at a time per source. A path that several tables need is pulled once. */
export async function pullSources(
  services: PullServices & Services<"onProgress">,
  options: PullOptions,
  pulls: readonly PlannedPull[],
): Promise<PullOutcome[]> {
  const pullsByPath = [...groupBy(pulls, ({ path }) => path).values()];
  const pullsBySource = [...groupBy(pullsByPath, ([pull]) => pull?.input.glob).values()];
  let doneCount = 0;
  const executePull = async (samePathPulls: readonly PlannedPull[]): Promise<PullOutcome[]> => {
    services.signal?.throwIfAborted();
    const pull = assertDefined(
      samePathPulls.find(({ snapshotDate }) => snapshotDate) ?? samePathPulls[0],
      "planned pull",
    );
    services.onProgress?.({
      step: "landing",
      table: pull.input.table.defined.name,
      done: doneCount++,
      total: pullsByPath.length,
    });
    try {
      for (const { input } of samePathPulls) await checkUniqueName(input, options.allInputs);
      const delivery = await pullDelivery(services, options, pull);
      return samePathPulls.map((sharedPull) => ({ pull: sharedPull, delivery }));
    } catch (error) {
      if (!hasErrorKind(error, "data")) throw error;
      return samePathPulls.map((sharedPull) => ({
        pull: sharedPull,
        failure: error.message,
        isPassing: error.isPassing,
      }));
    }
  };
  const outcomes = (
    await mapConcurrently(pullsBySource, SOURCE_CONCURRENCY, (sourcePulls) =>
      mapConcurrently(sourcePulls, 1, executePull),
    )
  ).flat(2);
  await options.rawFiles.flush();
  // A capture from several sources is all or nothing, because a missing part could not be pulled later.
  const failedTables = new Set(
    outcomes.flatMap(({ pull, failure }) => (failure && pull.snapshotDate ? [pull.input.table] : [])),
  );
  return outcomes.map((outcome) =>
    failedTables.has(outcome.pull.input.table) ? { ...outcome, delivery: undefined } : outcome,
  );
}

export const listPulledDeliveries = (outcomes: readonly PullOutcome[]): DeliveryEntry[] =>
  deduplicate(outcomes.flatMap(({ delivery }) => delivery ?? []));

// Outdates the tables that release 0.1.0 may have built from Node's zone data. All other hashes stay as they are.

import type { MapCall, ModelTable, SourceInput, Table } from "../../graph/types.ts";
import { hadWrongOffsets } from "../../time/legacy-zones.ts";
import { UNBOUNDED_SPAN } from "../../time/period.ts";
import { hashJson } from "../../util/hash.ts";

const REVISION = "duckdb zone data";

/** Returns the extra hash inputs of a source table whose `rows()` functions may have been given wrong bounds. */
export function getPullRevision(
  timezone: string,
  { grain, start, end = Infinity }: Pick<Table, "grain" | "start" | "end">,
  sourceInputs: readonly SourceInput[],
): string[] {
  const pullsPeriods = grain !== "all" && sourceInputs.some(({ glob }) => /^rows:\/\/.*\{ds\}/.test(glob));
  return pullsPeriods && hadWrongOffsets(timezone, { from: start, to: end }) ? [REVISION] : [];
}

/** Returns the extra hash inputs of a `map` call whose instants may have been converted to wrong wall-clock times. */
export function getMapRevision(timezone: string, { columns }: MapCall): string[] {
  const returnsWallTime = columns.some(({ type }) => /\bTIMESTAMP(?! WITH)/.test(type));
  return returnsWallTime && hadWrongOffsets(timezone, UNBOUNDED_SPAN) ? [REVISION] : [];
}

/** Adds the revisions of a model's `map` calls to its `definitionHash`. */
export function applyMapRevision(timezone: string, model: ModelTable): ModelTable {
  const revisions = (model.calls ?? []).flatMap((call) => getMapRevision(timezone, call));
  return revisions.length > 0 ? { ...model, definitionHash: hashJson([model.definitionHash, REVISION]) } : model;
}

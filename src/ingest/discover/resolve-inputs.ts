// Joins a table's source inputs to their definitions, which contain what the graph must not: functions and passwords.

import type { Declaration } from "../../definition/loader/load.ts";
import type { PulledInput, SourceInputOptions } from "../../definition/source-inputs.ts";
import { getSourceMetadata, isPulledInput } from "../../definition/source-kinds/lookup.ts";
import { getLedgerGlob, getLedgerRoot, getSourceName, PULLS_PATH_SEGMENT } from "../../graph/source-inputs.ts";
import type { SourceInput, SourceTable } from "../../graph/types.ts";
import { toArray } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { Services } from "../context.ts";

export interface PullSource {
  readonly definition: PulledInput;
  /**
   * - `whole`: all rows, on every run
   * - `once`: all rows, once
   * - `capture`: all rows, for each day that closes
   * - `cursor`: the new rows
   * - `period`: one period at a time
   */
  readonly pullMode: "whole" | "once" | "capture" | "cursor" | "period";
  /** The ledger path of its deliveries, or their common prefix. */
  readonly root: string;
}

/** A source input with its table and definition. `glob` matches its paths in the ledger. */
export interface ResolvedInput extends SourceInput {
  readonly table: SourceTable;
  readonly hasRawCopy: boolean;
  /** For files: `onChange` as the project sets it. In `options`, a rejects table has a default. */
  readonly declaredOnChange?: SourceInput["options"]["onChange"];
  /** Whether a file that disappears may mean that DMS truncated the table. */
  readonly detectsTruncates?: boolean;
  readonly pullSource?: PullSource;
}

function getPullMode(table: SourceTable, definition: PulledInput, isBootstrap: boolean): PullSource["pullMode"] {
  const scope = getSourceMetadata(definition).getPullScope(definition);
  if (scope === "cursor") return "cursor";
  if (table.grain === "all") return isBootstrap ? "once" : "whole";
  if (scope === "period") return "period";
  return table.periodSource.by === "path" ? "capture" : "whole";
}

function resolvePulledInput(
  table: SourceTable,
  { options }: SourceInput,
  definition: PulledInput,
  name: string,
  isBootstrap: boolean,
): ResolvedInput {
  const pullMode = getPullMode(table, definition, isBootstrap);
  const root = getLedgerRoot(definition, name) + (isBootstrap ? "/bootstrap" : "");
  const globSuffix =
    pullMode === "cursor"
      ? `${PULLS_PATH_SEGMENT}*`
      : pullMode === "period"
        ? `/{ds}${table.grain === "hour" ? "T*" : ""}`
        : "";
  // The current rows must not replace the changes from which past days are built.
  const defaultOnChange = pullMode === "period" ? "replace" : table.mergeStrategy === "changes" ? "append" : undefined;
  const pullSource = { definition, pullMode, root };
  return {
    table,
    glob: root + globSuffix,
    options: { ...options, onChange: options.onChange ?? defaultOnChange },
    hasRawCopy: true,
    pullSource,
  };
}

export function resolveInputs({ getDeclaration }: Services<"getDeclaration">, table: SourceTable): ResolvedInput[] {
  const declaration: Declaration &
    Partial<Record<"source" | "bootstrap", SourceInputOptions | SourceInputOptions[]>> & {
      changes?: { format?: string };
    } = getDeclaration(table);
  const isBootstrap = table.defined.suffix.includes("bootstrap");
  const definitions = toArray(isBootstrap ? declaration.bootstrap : declaration.source);
  const unusedIndexes = new Set(definitions.keys());
  return table.sourceInputs.map((sourceInput) => {
    const definitionIndex = assertDefined(
      [...unusedIndexes].find(
        (index) => getLedgerGlob(assertDefined(definitions[index], "input definition")) === sourceInput.glob,
      ),
      "definition index",
    );
    const definition = assertDefined(definitions[definitionIndex], "input definition");
    unusedIndexes.delete(definitionIndex);
    if (!isPulledInput(definition))
      return {
        ...sourceInput,
        table,
        hasRawCopy: definition.options.keep !== false,
        declaredOnChange: definition.options.onChange,
        detectsTruncates: declaration.changes?.format === "dms" && !definition.options.expires,
      };
    const unnamedCount = definitions
      .slice(0, definitionIndex)
      .filter((other) => isPulledInput(other) && other.kind === definition.kind && !getSourceName(other)).length;
    const name = getSourceName(definition) ?? table.defined.name + (unnamedCount > 0 ? `.${unnamedCount + 1}` : "");
    return resolvePulledInput(table, sourceInput, definition, name, isBootstrap);
  });
}

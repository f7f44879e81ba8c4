// The tables that each kind of source definition compiles to.
import type { EntityDefinition, EventDefinition } from "../../definition/sources.ts";
import type { SourceTable, Table } from "../../graph/types.ts";
import { throwUsageError } from "../../util/errors.ts";
import { getChangesTableName } from "../cdc/changes.ts";
import { compileIncremental } from "../cdc/incremental.ts";
import type { CompileContext } from "../context.ts";
import { addInstantOrder } from "./instants.ts";
import { compileRejects, hasQuarantine, REJECTS_SUFFIX } from "./rejects.ts";
import { compileDump, compileEvent } from "./source.ts";

type Definition = EventDefinition | EntityDefinition;

/** Lists the suffix, after the definition's name, of each table that users can read. */
export const listSourceSuffixes = ({ kind, mode, source }: Definition): string[] => [
  "",
  ...(kind === "entity" && mode === "incremental" ? [getChangesTableName("")] : []),
  ...(source.some(hasQuarantine) ? [REJECTS_SUFFIX] : []),
];

/** Compiles every table except the rejects. The first is the one that reads the definition's `source`. */
async function compileMainTables(definition: Definition, context: CompileContext): Promise<[SourceTable, ...Table[]]> {
  if (definition.kind === "event") return [await compileEvent(definition, context)];
  if (definition.mode === "incremental") return compileIncremental(definition, context);
  if (definition.mode === "static" && definition.source.some(({ options }) => "expect" in options && options.expect))
    throwUsageError('expect: a static entity has no period that could wait. Remove it, or use mode: "snapshot".');
  return [await compileDump(definition, context)];
}

/** Returns the tables of `definition` in topological order. Every name begins with the definition's. */
export async function compileSources(definition: Definition, context: CompileContext): Promise<Table[]> {
  const [source, ...derived] = await compileMainTables(definition, context);
  // Rejects do not depend on the order of rows, so they are compiled from the source without its instants.
  const rejects = definition.source.some(hasQuarantine) ? [await compileRejects(definition.name, source, context)] : [];
  const ordered = definition.kind === "event" ? addInstantOrder(source, context.config.timezone) : undefined;
  return [ordered ?? source, ...derived, ...rejects];
}

// A unit is one definition, which compiles to one table or several.

import type { Definition } from "../definition/validate.ts";
import type { Engine } from "../engine/engine.ts";
import { getLakeTableName } from "../graph/aliases.ts";
import type { Aliases, ModelTable, Table } from "../graph/types.ts";
import { deduplicate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { CompileContext } from "./context.ts";
import { compileAssertions, type ParsedAssertion, parseAssertions } from "./models/assertions.ts";
import { compileModel, type ParsedModel, parseModel } from "./models/model.ts";
import { applyMapRevision } from "./revisions/zone-data.ts";
import { compileSources, listSourceSuffixes } from "./sources/sources.ts";

export interface ParsedUnit {
  readonly model: ParsedModel | undefined;
  readonly assertions: readonly ParsedAssertion[];
  /** The tables that it reads, by the names that its author wrote. */
  readonly reads: readonly string[];
}

/** Lists the tables of `definition` that users can read. */
export const listDefinedTables = (definition: Definition): Table["defined"][] =>
  (definition.kind === "model" ? [""] : listSourceSuffixes(definition)).map((suffix) => ({
    name: definition.name,
    suffix,
  }));

export async function parseUnit(engine: Engine, definition: Definition): Promise<ParsedUnit> {
  const model = definition.kind === "model" ? await parseModel(engine, definition) : undefined;
  const assertions = await parseAssertions(engine, definition.name, definition.assertions);
  const reads = [model, ...assertions.map(({ parsed }) => parsed)].flatMap((parsed) => parsed?.reads ?? []);
  return { model, assertions, reads: deduplicate(reads).filter((name) => name !== definition.name) };
}

/** Compiles under the names that were written, then gives every table the name that it has in the lake. */
export async function compileUnit(
  definition: Definition,
  parsed: ParsedUnit,
  aliases: Aliases,
  projectContext: CompileContext,
): Promise<Table[]> {
  const unitTables = new Map<string, Table>();
  const context = {
    ...projectContext,
    getTable: (name: string) => unitTables.get(name) ?? { ...projectContext.getTable(name), name },
  };
  const tables =
    definition.kind === "model"
      ? [
          applyMapRevision(
            context.config.timezone,
            await compileModel(assertDefined(parsed.model, "parsed model"), context),
          ),
        ]
      : await compileSources(definition, context);
  for (const table of tables) unitTables.set(table.name, table);
  const mainTable = assertDefined(unitTables.get(definition.name), "main table");
  const assertions =
    definition.assertions && (await compileAssertions(mainTable, definition.assertions, parsed.assertions, context));

  const splitDefinedName = (name: string) => ({ name: definition.name, suffix: name.slice(definition.name.length) });
  const resolveLakeName = (name: string): string =>
    unitTables.has(name) ? getLakeTableName(splitDefinedName(name), aliases) : projectContext.getTable(name).name;
  const renameInputs = (model: ModelTable): ModelTable => ({
    ...model,
    inputs: model.inputs.map((input) => ({ ...input, table: resolveLakeName(input.table) })),
  });
  const checks = assertions?.checks.map(({ name, query }) => ({ name, query: renameInputs(query) })) ?? [];
  return tables.map((table) => ({
    ...(table.kind === "model" ? renameInputs(table) : table),
    name: resolveLakeName(table.name),
    defined: splitDefinedName(table.name),
    ...(table.owner && { owner: resolveLakeName(table.owner) }),
    assertions: table === mainTable && assertions ? { ...assertions, checks } : undefined,
  }));
}

import type { Config } from "../definition/config.ts";
import type { Definition } from "../definition/validate.ts";
import type { Engine } from "../engine/engine.ts";
import type { Table } from "../graph/types.ts";
import { parseDuration } from "../time/duration.ts";
import { parsePeriod } from "../time/period.ts";
import { throwUsageError } from "../util/errors.ts";
import type { TypeReader } from "./type-reader.ts";

/** The dependencies for compiling one definition. */
export interface CompileContext {
  readonly engine: Engine;
  readonly config: Config;
  readonly file: string;
  readonly readType: TypeReader;
  /** Returns a table that is already compiled. */
  readonly getTable: (name: string) => Table;
}

/** Builds the table properties that all kinds of definition share. `defaultHistory` applies where `start` or `end` is unset. */
export function buildTableMetadata(
  definition: Definition,
  { config, file }: CompileContext,
  defaultHistory?: Pick<Table, "start" | "end">,
) {
  const start = definition.start ? parsePeriod(definition.start) : (defaultHistory?.start ?? parsePeriod(config.start));
  const end = definition.end ? parsePeriod(definition.end) + 24 : defaultHistory?.end;
  if (definition.end && end !== undefined && end <= start)
    throwUsageError(`end: ${definition.end} is before the table's start.`);
  const maxAge = "maxAge" in definition && definition.maxAge ? parseDuration(definition.maxAge) : undefined;
  return {
    name: definition.name,
    defined: { name: definition.name, suffix: "" },
    file,
    description: definition.description,
    tags: definition.tags,
    start,
    end,
    maxAge,
  };
}

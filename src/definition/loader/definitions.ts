import { basename } from "node:path";
import { getErrorMessage, type Problem } from "../../util/errors.ts";
import { type Config, configSchema } from "../config.ts";
import { type Definition, validateConfig, validateTable } from "../validate.ts";
import { CONFIG_FILE, type LoadedProject } from "./load.ts";
import { parseSqlFile } from "./sql-file.ts";

export interface Definitions {
  /** A placeholder if the project's config is invalid, so that its tables can still be validated. */
  readonly config: Config;
  readonly tables: readonly { readonly file: string; readonly definition: Definition }[];
  readonly problems: readonly Problem[];
}

/** Validates every definition against its schema. Invalid definitions are omitted, and reported in `problems`. */
export async function checkDefinitions(loaded: LoadedProject): Promise<Definitions> {
  const problems = [...loaded.problems];
  const declarations = [...loaded.tables];
  for (const { file, text } of loaded.sqlFiles) {
    try {
      declarations.push({ file, value: await parseSqlFile(file, text) });
    } catch (error) {
      const message = `its /* fde */ comment is invalid: ${getErrorMessage(error).split(":\n")[0]}`;
      problems.push({ file, table: basename(file, ".sql"), message });
    }
  }
  const tables = declarations.flatMap(({ file, value }) => {
    const result = validateTable(value);
    if ("value" in result) return [{ file, definition: result.value }];
    problems.push(
      ...result.errorMessages.map((message) => ({
        file,
        table: typeof value.name === "string" ? value.name : value.kind,
        message,
      })),
    );
    return [];
  });
  const config = loaded.config
    ? validateConfig(loaded.config)
    : { errorMessages: ['it must contain: export default defineConfig({ start: "2022-12-01" })'] };
  if ("value" in config) return { config: config.value, tables, problems };
  const isAlreadyReported = loaded.config === null && loaded.problems.length > 0;
  if (!isAlreadyReported) problems.unshift(...config.errorMessages.map((message) => ({ file: CONFIG_FILE, message })));
  return { config: configSchema.parse({ start: "1970-01-01" }), tables, problems };
}

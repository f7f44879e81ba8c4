import { constants, copyFileSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { tableNameSchema } from "../definition/fields.ts";
import { CONFIG_FILE, loadProject } from "../definition/loader/load.ts";
import { openEnginePool } from "../engine/engine-pool.ts";
import { listHiveFields } from "../graph/path-fields.ts";
import { normalizeFieldName } from "../readers/match.ts";
import { TempFiles } from "../storage/temp-directory.ts";
import { parseSpan } from "../time/period.ts";
import { deduplicate } from "../util/collections.ts";
import { hasErrorKind, throwUsageError } from "../util/errors.ts";
import { inferColumns, toSnakeCase } from "./columns.ts";
import { inferTable, renderDefinition } from "./definition.ts";
import { type Field, inferFields } from "./fields.ts";

const DATE_PATTERN = /\d{4}-\d\d-\d\d/;

/** Returns the `name=value` directories directly above the sample, as in `country=DE/`. */
const getHiveDirectories = (samplePath: string): string =>
  /(?<=\/)([^/=]+=[^/]*\/)*(?=[^/]*$)/.exec(samplePath.replaceAll(sep, "/"))?.[0] ?? "";

/** Appends the fields of `hiveDirectories` that the file does not have itself. */
function addPathFields(fields: readonly Field[], hiveDirectories: string): Field[] {
  const fileFieldNames = new Set(fields.map(({ field }) => normalizeFieldName(field)));
  const names = deduplicate(listHiveFields(hiveDirectories).map(([name]) => name));
  return [...fields, ...names.flatMap((field) => (fileFieldNames.has(normalizeFieldName(field)) ? [] : { field }))];
}

/** Derives a table name from the file name without its date and number, or else from the parent directory's name. */
function deriveTableName(samplePath: string): string {
  const hiveDirectories = getHiveDirectories(samplePath);
  const rootPath = hiveDirectories ? dirname(samplePath).slice(0, -hiveDirectories.length) : samplePath;
  const candidates = [basename(rootPath).replace(/\..*/, ""), basename(dirname(rootPath))].map((text) =>
    toSnakeCase(text)
      .replace(/[^a-z\d_]/g, "")
      .replace(/^[\d_]+|(_\d+|_latest|_)+$/g, "")
      .slice(0, 100),
  );
  return candidates.find(Boolean) ?? "sample";
}

async function checkNameAvailable(dir: string, name: string): Promise<void> {
  if (!tableNameSchema.safeParse(name).success || name.endsWith("_latest"))
    throwUsageError(
      `--name must be lower-case letters, digits and underscores, not ending in _latest, but is "${name}".`,
    );
  const { tables = [], sqlFiles = [] } = existsSync(join(dir, CONFIG_FILE)) ? await loadProject(dir, new Map()) : {};
  const usedNames = [...tables.map(({ value }) => value.name), ...sqlFiles.map(({ file }) => basename(file, ".sql"))];
  if (usedNames.includes(name) || existsSync(join(dir, "schemas", `${name}.ts`)))
    throwUsageError(`The project has a table or a schema file "${name}" already. Choose another name with --name.`);
}

async function analyzeSample(samplePath: string, day: string | undefined) {
  const tempFiles = TempFiles.createInSystemDirectory("fde-scaffold-");
  const engines = openEnginePool({ timezone: "UTC", tempDir: join(tempFiles.directory, "spill") });
  try {
    const { fields, options } = await inferFields(engines.multiThreaded, tempFiles, samplePath);
    if (fields.length === 0)
      throwUsageError(`${samplePath} has no header and no fields. Give a sample with some rows.`);
    const hiveDirectories = getHiveDirectories(samplePath);
    const allFields = { fields: addPathFields(fields, hiveDirectories), options };
    const { columns, rowsSql } = await inferColumns(
      engines.multiThreaded,
      tempFiles,
      samplePath,
      allFields,
      hiveDirectories + basename(samplePath),
    );
    return { columns, options, inferredTable: await inferTable(engines.multiThreaded, columns, rowsSql, day) };
  } catch (error) {
    return hasErrorKind(error, "data")
      ? throwUsageError(`Cannot infer a table from ${samplePath}: ${error.message}`)
      : Promise.reject(error);
  } finally {
    await engines.close();
    tempFiles.removeAll();
  }
}

/** Adds a table for the sample file `from` to the project in `dir`, created from `templateDirectory` if absent. */
export async function scaffoldProject(
  dir: string,
  templateDirectory: string,
  from: string,
  requestedName?: string,
): Promise<string[]> {
  const samplePath = resolve(from);
  if (!statSync(samplePath, { throwIfNoEntry: false })?.isFile())
    throwUsageError(`There is no file ${samplePath}. Give --from a sample file.`);
  const name = requestedName ?? deriveTableName(samplePath);
  await checkNameAvailable(dir, name);
  const day = DATE_PATTERN.exec(basename(samplePath))?.find(parseSpan);
  const { columns, options, inferredTable } = await analyzeSample(samplePath, day);

  const relativePath = relative(dir, samplePath).replaceAll(sep, "/");
  const isCopied =
    relativePath.startsWith("../") ||
    isAbsolute(relativePath) ||
    /[*?[{]/.test(relativePath) ||
    !relativePath.includes(getHiveDirectories(samplePath));
  const hiveDirectories = getHiveDirectories(samplePath);
  const path = isCopied
    ? `landing/${name}/${hiveDirectories}${basename(samplePath).replace(/[*?[\]{}]/g, "_")}`
    : relativePath;
  if (isCopied && existsSync(join(dir, path)))
    throwUsageError(`${join(dir, path)} exists already. Give that file to --from instead.`);
  const fileName = basename(path);
  const directory =
    path.slice(0, path.length - fileName.length - hiveDirectories.length) + hiveDirectories.replace(/=[^/]*/g, "=*");
  const wildcardName = `*${/(\.[a-z][a-z\d]*)*$/i.exec(fileName)?.[0]}`;
  // Only a directory created for this table is known to contain no unrelated files.
  const eventFilePattern = isCopied || hiveDirectories ? wildcardName : fileName.replace(DATE_PATTERN, "????-??-??");
  const glob =
    directory +
    {
      event: eventFilePattern,
      snapshot: fileName.replace(DATE_PATTERN, "{ds}"),
      static: hiveDirectories ? wildcardName : fileName,
    }[inferredTable.kind];

  const isNewProject = !existsSync(join(dir, CONFIG_FILE));
  const readTemplateFile = (source: string): string => readFileSync(join(templateDirectory, source), "utf8");
  const start = inferredTable.start ?? new Date().toISOString().slice(0, 10);
  const newFiles = Object.entries({
    ...(isNewProject && {
      ".gitignore": readTemplateFile("gitignore"),
      [CONFIG_FILE]: readTemplateFile(CONFIG_FILE).replace(DATE_PATTERN, start),
    }),
    [`schemas/${name}.ts`]: renderDefinition({ name, inferredTable, columns, glob, options }, !isNewProject),
  }).filter(([target]) => !existsSync(join(dir, target)));
  const prepareOutputPath = (target: string): string => {
    mkdirSync(dirname(join(dir, target)), { recursive: true });
    return join(dir, target);
  };
  if (isCopied) copyFileSync(samplePath, prepareOutputPath(path), constants.COPYFILE_EXCL);
  for (const [target, text] of newFiles) writeFileSync(prepareOutputPath(target), text);
  return [...(isCopied ? [path] : []), ...newFiles.map(([target]) => target)];
}

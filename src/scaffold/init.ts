import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { throwUsageError } from "../util/errors.ts";
import { findPackageDirectory } from "../util/package.ts";

export interface InitOptions {
  /** A sample file from which to generate a table definition, instead of the sample project. The project may exist. */
  readonly from?: string | undefined;
  /** The name of the generated table. */
  readonly name?: string | undefined;
}

/** Writes a small working project with sample data, and returns the files it wrote. It overwrites nothing. */
export async function initProject(directory = ".", { from, name }: InitOptions = {}): Promise<string[]> {
  const [dir, templateDirectory] = [resolve(directory), join(findPackageDirectory(), "template")];
  if (from !== undefined)
    return (await import("./scaffold-definition.ts")).scaffoldProject(dir, templateDirectory, from, name);
  if (name !== undefined) throwUsageError("--name names the table that --from generates. Give both, or neither.");
  const sources = readdirSync(templateDirectory, { recursive: true, encoding: "utf8" }).filter((path) =>
    statSync(join(templateDirectory, path)).isFile(),
  );
  // npm leaves a file called .gitignore out of a package.
  const files = sources.sort().map((source) => ({ source, name: source === "gitignore" ? ".gitignore" : source }));
  const missingFiles = files.filter(({ name }) => !existsSync(join(dir, name)));
  const conflictingFile = files.find((file) => !missingFiles.includes(file) && file.name !== ".gitignore");
  if (conflictingFile)
    throwUsageError(
      `${join(dir, conflictingFile.name)} exists already. Name an empty directory, as in "fde init demo".`,
    );
  for (const { source, name } of missingFiles) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), readFileSync(join(templateDirectory, source)));
  }
  return missingFiles.map(({ name }) => name);
}

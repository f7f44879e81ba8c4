// Builds projects over public data sets, and reads the results that are published for them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { openProject } from "../src/index.ts";
import { REPO } from "../test/support/command.js";
import { createProjectDirectory, createTestProject, toSchemaFile } from "../test/support/project.js";
import { copyInto, getSharedPath, runJsonCommand } from "./support.js";

/** Copies `accept/projects/<name>` and its landing files to a new directory, without building it. */
export function createRealDataProject(name) {
  const dir = createProjectDirectory();
  copyInto(dir, join(REPO, "accept", "projects", name));
  copyInto(join(dir, "landing"), getSharedPath("real", name));
  return { dir, queryRows: async (sql) => (await (await openProject(dir)).query(sql)).map(Object.values) };
}

export async function buildRealDataProject(name) {
  const project = createRealDataProject(name);
  await runJsonCommand(project.dir, "backfill");
  return project;
}

/** Builds a static entity from each `[name, file, columns]`. Returns a query function that gives rows as objects. */
export async function buildStaticEntities(dataSet, tables) {
  const defineEntity = ([name, file, columns]) =>
    `entity("${name}", { mode: "static", columns: ${JSON.stringify(columns)}, source: files("landing/${file}") })`;
  const { dir, query } = await createTestProject({ "schemas/all.ts": toSchemaFile(...tables.map(defineEntity)) });
  copyInto(join(dir, "landing"), getSharedPath("real", dataSet));
  await runJsonCommand(dir, "backfill");
  return query;
}

/** Reads a CSV file of expected rows as arrays of text, with null for an unquoted empty field. */
export const readExpectedRows = (...path) =>
  parse(readFileSync(getSharedPath("real", ...path)), { cast: (text, { quoting }) => (quoting ? text : text || null) });

/** Serializes and sorts `rows`, so that their order depends only on their values. */
export const sortRows = (rows) => rows.map((row) => JSON.stringify(row)).sort();

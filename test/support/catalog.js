// Runs the Iceberg REST catalog in this process.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { serveLake } from "../../src/server/serve.ts";
import { createTestProject, expectSuccess, formatDay, toConfigFile, toSchemaFile } from "./project.js";
import { createDailySalesFiles, defineSales, totals } from "./tables.js";

/** Calls `callback` with the catalog's URL and the server's address, and then stops the server. */
export const withCatalog = (project, options, callback) =>
  serveLake(project.dir, { host: "127.0.0.1", icebergPort: 0, ...options }, (address) =>
    callback(address.urls.iceberg, address),
  );

/** Lists the Iceberg tables of a project's lake from the file system, independently of the catalog. */
export const listIcebergDirectories = (project) => {
  const paths = readdirSync(join(project.dir, "lake/_fde/iceberg"), { recursive: true });
  return [...new Set(paths.flatMap((path) => /^(\w+)\/.*\.metadata\.json$/.exec(path)?.[1] ?? []))].sort();
};

/** Builds `sales` and `totals` for days 1 and 2. Later days, up to day 3, may be delivered. */
export async function createCatalogProject(publish = ["iceberg"], ...otherTables) {
  const files = {
    "fde.config.ts": toConfigFile({ publish }),
    "schemas/all.ts": toSchemaFile(defineSales(), totals, ...otherTables),
    ...createDailySalesFiles([1, 2]),
  };
  const project = await createTestProject(files, { now: new Date(formatDay(4)) });
  await expectSuccess(project.backfill({ to: formatDay(2) }));
  return project;
}

// Compiles test files with all of src/ once. Through tsx, each process would spend a second on that by itself.

import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { banner } from "../../scripts/banner.js";
import { importMetaPlugin } from "../../src/definition/loader/import-meta.ts";
import { createTempDirectory } from "./directories.js";

/** Libraries of many small files, which most tests load. */
const BUNDLED_PACKAGES = /^(@duckdb\/node-api|csv-parse|hyparquet|zod)(\/|$)/;

const externalPackagesPlugin = {
  name: "packages",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^[^./]/ }, ({ path }) => (BUNDLED_PACKAGES.test(path) ? undefined : { path, external: true })),
};

/** Compiles `paths`, and returns a function from each to its output file, which is deleted when this process exits. */
export async function compileTests(paths) {
  // Packages resolve from here.
  const cacheDirectory = resolve("node_modules/.cache");
  mkdirSync(cacheDirectory, { recursive: true });
  const outdir = createTempDirectory(cacheDirectory);
  await build({
    entryPoints: paths.map((path) => `./${path}`),
    outbase: ".",
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    banner,
    plugins: [externalPackagesPlugin, importMetaPlugin],
  });
  return (path) => join(outdir, path.replace(/\.js$/, ".mjs"));
}

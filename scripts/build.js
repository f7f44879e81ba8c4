// Bundles src/ into dist/. Loading a few files instead of several hundred saves most of a nightly run's start-up time.

import { execFileSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { banner } from "./banner.js";

/** The plain JavaScript libraries that most runs load. The other dependencies stay external. */
const BUNDLED_PACKAGES = [
  "@duckdb/node-api",
  "@exodus/bytes",
  "commander",
  "csv-parse",
  "hyparquet",
  "picomatch",
  "yaml",
  "zod",
];
/** These are bundled too, for `fde ui`. */
const UI_PACKAGES = ["preact", "@dagrejs/dagre", "@dagrejs/graphlib"];
/** string-width and its dependencies, which are bundled separately for src/cli/display-width.ts. */
const STRING_WIDTH_PACKAGES = ["string-width", "get-east-asian-width", "strip-ansi", "ansi-regex"];

/**
 * esbuild makes a chunk for each set of entry points that share a module, and each chunk adds to Node's load time. Making
 * every dynamically imported module also import src/index.ts puts all of a command's start-up code in one chunk.
 */
const sharedChunkPlugin = {
  name: "one shared chunk",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\..*\.ts$/ }, ({ kind, path, resolveDir }) =>
      kind === "dynamic-import" ? { path: relative(".", join(resolveDir, path)), namespace: "late" } : undefined,
    );
    onLoad({ filter: /./, namespace: "late" }, ({ path }) => ({
      contents: `import "./src/index.ts"; export * from ${JSON.stringify(`./${path}`)};`,
      resolveDir: ".",
    }));
  },
};

const shouldEmitTypes = !process.argv.includes("--no-types");
if (shouldEmitTypes) rmSync("dist", { recursive: true, force: true });
const { dependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
await build({
  entryPoints: { index: "src/index.ts", fde: "src/cli/fde.ts" },
  outdir: "dist",
  bundle: true,
  splitting: true,
  plugins: [sharedChunkPlugin],
  format: "esm",
  platform: "node",
  target: "node20",
  // Less to parse at each start. Names are kept, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 300,
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !BUNDLED_PACKAGES.includes(name)),
  // Its build for Node is CommonJS, whose named exports a lazy import would not see.
  alias: { yaml: "./node_modules/yaml/browser/index.js" },
  banner,
});
// A worker bundles this file with Temporal's SDK, because the sandbox accepts only a bundle from the same SDK version.
await build({ entryPoints: ["src/temporal/workflows.ts"], outdir: "dist", format: "esm", target: "node20" });
await build({
  entryPoints: ["string-width"],
  outfile: "dist/string-width.cjs",
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20",
});
copyFileSync("scripts/bin.cjs", "dist/fde.cjs");
await build({
  entryPoints: ["main.tsx", "index.html", "icon.svg"].map((file) => `src/ui/page/${file}`),
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist/page",
  bundle: true,
  minify: true,
  format: "esm",
  legalComments: "none",
});

const licences = [...BUNDLED_PACKAGES, ...UI_PACKAGES, ...STRING_WIDTH_PACKAGES].map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((fileName) => /^licen[cs]e/i.test(fileName));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8")}`;
});
writeFileSync("dist/LICENSES.txt", licences.join("\n\n"));

if (shouldEmitTypes) {
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
  const options = ["--declaration", "--emitDeclarationOnly", "--noCheck", "--outDir", "dist/types"];
  execFileSync(process.execPath, [tsc, ...options], { stdio: "inherit" });
}

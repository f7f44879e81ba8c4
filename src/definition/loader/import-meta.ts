import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type { Plugin } from "esbuild";

/** Inlines each module's `import.meta`, which would otherwise refer to the bundle. */
export const importMetaPlugin: Plugin = {
  name: "import.meta",
  setup(build) {
    build.onLoad({ filter: /\.m?[jt]s$/ }, async ({ path }) => {
      const text = readFileSync(path, "utf8");
      if (!text.includes("import.meta")) return undefined;
      const meta = { url: pathToFileURL(path).href, filename: path, dirname: dirname(path) };
      const define = Object.fromEntries(
        Object.entries(meta).map(([key, value]) => [`import.meta.${key}`, JSON.stringify(value)]),
      );
      const transformed = await build.esbuild.transform(text, { loader: "ts", define }).catch(() => undefined);
      return transformed && { contents: transformed.code };
    });
  },
};

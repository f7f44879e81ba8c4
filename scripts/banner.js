/** For esbuild: gives `require` to the CommonJS libraries in a bundle that is an ES module. */
export const banner = {
  js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
};

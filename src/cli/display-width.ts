import { createRequire } from "node:module";
import { stripVTControlCharacters } from "node:util";
import type stringWidth from "string-width";
import { createLazy } from "../util/concurrency.ts";

/** Printable ASCII, and the middle dot, box-drawing and block characters that the CLI itself prints. */
const SINGLE_WIDTH_TEXT = /^[ -~\u00b7\u2500-\u259f]*$/;

/**
 * string-width takes tens of milliseconds to load and compile its Unicode patterns. scripts/build.js therefore bundles
 * it as a separate CommonJS file, which `imports` in package.json names, and which can be loaded synchronously.
 */
const loadStringWidth = createLazy((): typeof stringWidth => createRequire(import.meta.url)("#string-width").default);

/** Returns the number of terminal columns that `text` occupies. */
export function getDisplayWidth(text: string): number {
  const plainText = stripVTControlCharacters(text);
  return SINGLE_WIDTH_TEXT.test(plainText) ? plainText.length : loadStringWidth()(plainText);
}

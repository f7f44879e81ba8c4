import { isStoreScheme, parseScheme, STORE_URL_PREFIXES } from "../storage/registry.ts";
import { throwUsageError } from "../util/errors.ts";

/** `{ds}`, or `{ds:MM-dd-yyyy}`. */
export const DATE_PLACEHOLDER = /\{ds(?::([^}]*))?\}/g;

export const hasDatePlaceholder = (glob: string): boolean => glob.search(DATE_PLACEHOLDER) >= 0;

/** `{region}`: any name but `ds`. */
export const CAPTURE_PLACEHOLDER = /(?<!\\)\{(?!ds\})([a-zA-Z_]\w*)\}/g;

export const listCaptureNames = (glob: string): string[] =>
  [...glob.matchAll(CAPTURE_PLACEHOLDER)].map(([, name = ""]) => name);

export const DATE_FIELDS = ["yyyy", "MM", "dd"];

const getDatePattern = (pattern: string | undefined): string => pattern ?? "yyyy-MM-dd";

/** Lists each run of one letter in the date placeholders of `path`, whether or not it is one of the `DATE_FIELDS`. */
export const listDateFields = (path: string): string[] =>
  [...path.matchAll(DATE_PLACEHOLDER)].flatMap(([, pattern]) => getDatePattern(pattern).match(/([a-z])\1*/gi) ?? []);

/** Replaces each date placeholder of `path` with its pattern, in which `formatField` supplies each field. */
export const fillDate = (path: string, formatField: (field: string) => string): string =>
  path.replace(DATE_PLACEHOLDER, (_, pattern) => getDatePattern(pattern).replace(/yyyy|MM|dd/g, formatField));

/** Validates the date placeholders and the scheme of `glob`. Returns it without a leading `./`. */
export function checkGlob(glob: string): string {
  const fields = listDateFields(glob);
  const hasAllFields = DATE_FIELDS.every((field) => fields.includes(field));
  if (hasDatePlaceholder(glob) && (!hasAllFields || fields.some((field) => !DATE_FIELDS.includes(field)))) {
    throwUsageError(`the date in "${glob}" must be made of yyyy, MM and dd, as in {ds:MM-dd-yyyy}.`);
  }
  const scheme = parseScheme(glob)?.toLowerCase();
  // A single letter may be a Windows drive.
  if (scheme && /^[a-z\d]{2,}$/.test(scheme) && !isStoreScheme(scheme)) {
    throwUsageError(`"${glob}" is neither a local path nor an ${STORE_URL_PREFIXES} address.`);
  }
  return glob.replace(/^(\.\/)+/, "");
}

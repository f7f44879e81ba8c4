// Parses the fields of a path: its `name=value` directories, and the `{name}` captures of its glob.

import { isUtf8 } from "node:buffer";
import { deduplicate } from "../util/collections.ts";
import { listCaptureNames } from "./glob.ts";
import { compileGlob, splitGlob } from "./glob-regex.ts";

/** The distinct values of each field. A field has several only if the path is ambiguous. */
export type PathFields = ReadonlyMap<string, readonly (string | null)[]>;

const HIVE_NULL_MARKER = "__HIVE_DEFAULT_PARTITION__";
const NO_FIELDS: PathFields = new Map();

/** A `name=value` directory that tells exports apart by time or version, rather than dividing one export. */
export const VERSION_DIRECTORY =
  /^(?:(?:.*_)?(?:ds|dt|date|day|dd?|month|mm?|year|yyyy|y|hour|hh?|hr|minute|time|timestamp|ts|at|v|version)|(?:run|job|batch|load|export|snapshot|attempt).*)=/i;

/** Decodes `%XX`. Hive escapes single characters, and Arrow and DuckDB escape the bytes of UTF-8. */
const unescapeHiveText = (text: string): string =>
  text.replace(/(%[\da-f]{2})+/gi, (escapes) => {
    const bytes = Buffer.from(escapes.replaceAll("%", ""), "hex");
    return bytes.toString(isUtf8(bytes) ? "utf8" : "latin1");
  });

const parseHiveValue = (text: string): string | null =>
  text === "" || text === HIVE_NULL_MARKER ? null : unescapeHiveText(text);

type FieldEntry = readonly [name: string, value: string | null];

/** Lists the `name=value` directories of `path`, outermost first. */
export const listHiveFields = (path: string): FieldEntry[] =>
  [...path.matchAll(/(?<=^|\/)([^/=]+)=([^/]*)\//g)].map(([, name = "", value = ""]) => [
    unescapeHiveText(name),
    parseHiveValue(value),
  ]);

/** Returns a function that lists the captures of a path, for both the shortest and the longest match of `glob`. */
function createCaptureParser(glob: string): (path: string) => FieldEntry[] {
  const { base, rest } = splitGlob(glob);
  const { regex, captureNames } = compileGlob(rest);
  const regexes = [regex.source, regex.source.replaceAll("*?", "*")].map((source) => new RegExp(source));
  const parseCapture = (name: string, text: string) => (rest.includes(`={${name}}`) ? parseHiveValue(text) : text);
  return (path) =>
    regexes.flatMap((variant) => {
      const groups = path.startsWith(base) ? variant.exec(path.slice(base.length))?.groups : undefined;
      return captureNames.flatMap((name, index): FieldEntry[] => {
        const text = groups?.[`c${index}`];
        return text === undefined ? [] : [[name, parseCapture(name, text)]];
      });
    });
}

/** Returns a parser for the paths that match `glob`. A capture takes precedence over a directory of its name. */
export function createPathFieldParser(glob: string): (path: string, memberName?: string) => PathFields {
  const parseCaptures = listCaptureNames(glob).length > 0 ? createCaptureParser(glob) : undefined;
  return (path, memberName = "") => {
    if (!parseCaptures && !path.includes("=") && !memberName.includes("=")) return NO_FIELDS;
    const captures = parseCaptures?.(path) ?? [];
    const directories = [...listHiveFields(path), ...listHiveFields(memberName)];
    const fields = new Map<string, (string | null)[]>();
    for (const [name, value] of [
      ...directories.filter(([name]) => !captures.some(([other]) => other === name)),
      ...captures,
    ])
      fields.set(name, deduplicate([...(fields.get(name) ?? []), value]));
    return fields;
  };
}

import { compileGlob, splitGlob } from "../../graph/glob-regex.ts";
import { isUrl } from "../../storage/registry.ts";

/** A parsed glob. */
export interface PathPattern {
  /** The directories before the first wildcard. Ends in `/` unless it is empty. */
  readonly base: string;
  /** The rest of the glob, if it has no wildcard. */
  readonly fileName: string | undefined;
  /** The maximum depth of a match below `base`. */
  readonly depth: number;
  /** Returns undefined unless `path` matches. */
  readonly match: (path: string) => PathMatch | undefined;
}

export interface PathMatch {
  /** The path's date as `yyyy-MM-dd`, which may be invalid. */
  readonly ds: string | undefined;
  /** The text of each `{name}`, if the glob has one. */
  readonly captures?: readonly (string | undefined)[];
}

/** Marker files, lock files and incomplete downloads, which a wildcard does not match. */
const NON_DATA_FILES =
  /(^|\/)(_SUCCESS|_(committed|started)_(vacuum)?\d+|_(common_)?metadata|[^/]*_\$folder\$|_(temporary|spark_metadata)\/.*|~\$[^/]*|Thumbs\.db)$|\.(tmp|part|partial|crdownload|crc)$/;

export function parsePathPattern(glob: string): PathPattern {
  const { base, rest, hasWildcard } = splitGlob(glob);
  if (!hasWildcard)
    return { base, fileName: rest, depth: 1, match: (path) => (path === glob ? { ds: undefined } : undefined) };

  const { regex, dateFields: fields, captureNames, segmentCount } = compileGlob(rest);
  return {
    base,
    fileName: undefined,
    depth: rest.includes("**") ? Infinity : segmentCount,
    match(path) {
      const relativePath = path.slice(base.length);
      const isUnderBase = path.startsWith(base) && !isUrl(relativePath);
      const result =
        isUnderBase && (!NON_DATA_FILES.test(relativePath) || NON_DATA_FILES.test(rest))
          ? regex.exec(relativePath)
          : null;
      if (!result) return undefined;
      const getDateField = (field: string) => result.groups?.[`f${fields.indexOf(field)}`];
      const ds = fields.length > 0 ? `${getDateField("yyyy")}-${getDateField("MM")}-${getDateField("dd")}` : undefined;
      if (captureNames.length === 0) return { ds };
      return { ds, captures: captureNames.map((_, index) => result.groups?.[`c${index}`]) };
    },
  };
}

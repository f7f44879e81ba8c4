// Interprets the names that export tools give to files and directories. Pure.

import { hasDatePlaceholder } from "../graph/glob.ts";
import { VERSION_DIRECTORY } from "../graph/path-fields.ts";

/** Returns the directory of `path`, which ends in `/` unless it is empty. */
export const getDirectory = (path: string): string => path.slice(0, path.lastIndexOf("/") + 1);

export const getFileName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export const stripCompressionExtension = (path: string): string => path.replace(/\.(gz|gzip|zst|zstd)$/i, "");

export const hasCompressionExtension = (path: string): boolean => stripCompressionExtension(path) !== path;

/** The name of one of several files that a job writes together. */
export interface PartName {
  /** The text before the part number, which names the export. */
  readonly prefix: string;
  /** The ID of the job that wrote it, if the name has one. */
  readonly jobId: string | undefined;
  /** The name without the job ID and the compression extension. */
  readonly partId: string;
}

const UUID = /[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}/;
const TRINO_QUERY_ID = /\d{8}_\d{6}_\d{5}_[a-z\d]{5}/;
const GLUE_RUN_ID = /^run-.+?(?=-part-)/;
const SHORT_JOB_ID = /(?<=^part-\d{5}-)(?!c\d{3}|tid-)\d*[a-z][a-z\d]*/;
const JOB_ID = new RegExp([UUID, TRINO_QUERY_ID, GLUE_RUN_ID, SHORT_JOB_ID].map(({ source }) => source).join("|"));

/** Each matches a file name, and captures its prefix if it can have one. */
const PART_PATTERNS = [
  // Athena and Trino
  new RegExp(`^${TRINO_QUERY_ID.source}[_-]`),
  // Glue
  GLUE_RUN_ID,
  // Redshift
  /^(.*)\d{4}_part_\d\d(?:\.|$)/,
  // Spark, Hadoop, Dask and Arrow
  /^(|.*[-_.])part[-_.]?(?:[mr]-)?\d{1,6}(?:[-_.]|$)/,
  // Hive
  /^0\d{5}_\d+(?:[_.]|$)/,
  // BigQuery
  /^(.*)000000\d{6}(?:\.|$)/,
  // Snowflake and DuckDB
  /^(.*)_\d{1,3}_\d{1,3}_0(?:\.|$)|^data_\d{1,3}(?:_\d{1,3}){0,2}(?:\.|$)/,
  // Arrow's write_to_dataset
  /^[\da-f]{32}-\d+\./,
];

export function parsePartName(path: string): PartName | undefined {
  const name = stripCompressionExtension(getFileName(path));
  for (const pattern of PART_PATTERNS) {
    const match = pattern.exec(name);
    if (match) return { prefix: match[1] ?? "", jobId: JOB_ID.exec(name)?.[0], partId: name.replace(JOB_ID, "") };
  }
  return undefined;
}

export const DATE =
  /(?<!\d)(?:19|20)\d\d([-_/]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])|\/(?:month|mm?)=\d\d?\/(?:day|dd?)=\d/;

/** Returns true if the directory of `path` names a date. One in the fixed `base` of the glob dates no delivery. */
export const isInDatedDirectory = (path: string, glob: string, base: string): boolean =>
  hasDatePlaceholder(getDirectory(glob)) || DATE.test(getDirectory(path).slice(base.length));

/** Returns the `name=value` directories of `path`. */
export const listPartitionDirectories = (path: string): string[] =>
  getDirectory(path)
    .split("/")
    .filter((segment) => segment.indexOf("=") > 0);

/** Returns the directory of `path` without the `name=value` directories that divide one export, such as `region=eu`. */
export const getExportDirectory = (path: string): string =>
  getDirectory(path)
    .split("/")
    .filter((segment) => segment.indexOf("=") <= 0 || VERSION_DIRECTORY.test(segment) || DATE.test(segment))
    .join("/");

/** `v2`, `T09`, `09:30`, `0930`, a date or an epoch. A number that starts with `00` is a padded part number. */
const VERSION_TOKEN = /(?<![a-z])v\d+|(?<![a-z])t\d\d|\d\d[:-]\d\d(?:[:-]\d\d)?|(?<!\d)(?!00)\d{4,}/gi;

/** Returns the parts of a file name that give the time or version of an export. */
export const getVersionTokens = (name: string): string => name.match(VERSION_TOKEN)?.join(" ") ?? "";

/** A directory that names a stage of processing, a copy or a run, rather than whose rows a file has. */
const WORKFLOW_DIRECTORY = new RegExp(
  [
    /(?<![a-z])(?:archived?|backups?|bak|copy|copies|resen[dt]|redeliver(?:y|ed))(?![a-z])/,
    /^[_.]?(?:old|new|latest|current|in|inbox|incoming|pending|staging|te?mp|process(?:ed|ing)|done|loaded|failed)$/,
    /^(?:run|job|batch|attempt|retry|v)[-_]?\d*$|\d{10}/,
    UUID,
  ]
    .map(({ source }) => source)
    .join("|"),
  "i",
);

/** Lists the plain directories of `path` below `base` that may name a tenant: those that name no date, run or stage. */
export const listTenantDirectories = (path: string, base: string): string[] =>
  getDirectory(path)
    .slice(base.length)
    .replace(/(?<=^|\/)(?:19|20)\d\d(?:[-_/]?\d\d){1,3}(?:\/\d\d)?\//g, "")
    .split("/")
    .filter((name) => name && !name.includes("=") && !DATE.test(name) && !WORKFLOW_DIRECTORY.test(name));

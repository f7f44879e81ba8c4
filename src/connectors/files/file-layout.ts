// Maps each partition to its file at a destination.

import { posix } from "node:path";
import type { FileFormat, ToFiles } from "../../definition/destination-kinds/files.ts";
import { DATE_FIELDS, DATE_PLACEHOLDER, fillDate, listDateFields } from "../../graph/glob.ts";
import { isUrl, parseStoreRoot, STORE_URL_PREFIXES } from "../../storage/registry.ts";
import { formatPartitionPath, type Grain, parsePartitionPath, parsePeriod } from "../../time/period.ts";
import { throwUsageError } from "../../util/errors.ts";

export interface FileLayout {
  /** The directory that contains all its files, as written in the destination's path. */
  readonly base: string;
  /** The rest of the path. In a Hive layout, the file's name. */
  readonly rest: string;
  readonly format: FileFormat;
  readonly isHive: boolean;
}

const FORMATS_BY_EXTENSION: Readonly<Record<string, FileFormat>> = {
  ".csv": "csv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".parquet": "parquet",
};

export function parseFileLayout({ path, format: explicitFormat }: ToFiles): FileLayout {
  const bucket = parseStoreRoot(path) ?? "";
  if (!bucket && isUrl(path))
    throwUsageError(`its path must be local, or ${STORE_URL_PREFIXES} and a bucket's name alone.`);
  const normalizedPath = bucket + posix.normalize(path.slice(bucket.length)).replace(/^\.\/?$/, "");
  const samplePath = normalizedPath.slice(bucket.length).replace(DATE_PLACEHOLDER, "0").replaceAll("{hour}", "0");
  if (/[{}*?]/.test(samplePath))
    throwUsageError("its path may contain {ds}, {ds:MM-dd-yyyy} and {hour}, but no other pattern.");
  const extension = /\.[a-z]\w*$/i.exec(samplePath)?.[0].toLowerCase();
  const format =
    explicitFormat ??
    (extension ? FORMATS_BY_EXTENSION[extension] : "parquet") ??
    throwUsageError(
      `it cannot write a ${extension} file. End the path in .csv, .jsonl, .parquet or /, or give a format.`,
    );
  const filePath = extension ? normalizedPath : `${normalizedPath.replace(/(?<=[^/])$/, "/")}data.${format}`;
  const placeholderIndex = filePath.indexOf("{");
  const base = filePath.slice(
    0,
    filePath.lastIndexOf("/", placeholderIndex < 0 ? filePath.length : placeholderIndex) + 1,
  );
  return { base, rest: filePath.slice(base.length), format, isHive: !extension && placeholderIndex < 0 };
}

const REQUIRED_FIELDS = { all: [], month: ["yyyy", "MM"], day: DATE_FIELDS, hour: [...DATE_FIELDS, "hour"] };

/** Throws a usage error unless the layout gives each partition of `grain` a separate file. */
export function checkLayout({ rest, isHive }: FileLayout, grain: Grain): void {
  if (isHive) return;
  const dateFields = listDateFields(rest);
  if (dateFields.some((field) => !DATE_FIELDS.includes(field)))
    throwUsageError("the date in its path must be made of yyyy, MM and dd, as in {ds:MM-dd-yyyy}.");
  const fields = [...dateFields, ...(rest.includes("{hour}") ? ["hour"] : [])];
  const placeholders = grain === "hour" ? "{ds} and {hour}" : "{ds}";
  if (REQUIRED_FIELDS[grain].some((field) => !fields.includes(field)))
    throwUsageError(
      `several ${grain}s would share one file. Put ${placeholders} in the path, or use a directory path.`,
    );
  const extraField =
    grain !== "hour" && fields.includes("hour") ? "hour" : grain === "all" && dateFields.length > 0 && "ds";
  if (extraField)
    throwUsageError(
      `the table's grain is "${grain}", so it has no ${extraField}. Remove {${extraField}} from the path.`,
    );
}

/** Infers the grain from a partition's label. A month has the label of its first day, so it gives `"day"`. */
export const inferGrain = (label: string): Grain => (label === "all" ? "all" : label.includes("T") ? "hour" : "day");

/** Returns the path of a partition's file, relative to `base`. */
export function getPartitionFilePath({ rest, isHive }: FileLayout, label: string): string {
  if (isHive) return formatPartitionPath(inferGrain(label), parsePeriod(label)) + rest;
  const [yyyy, MM, dd, hour = ""] = label.split(/[-T]/);
  const values: Record<string, string | undefined> = { yyyy, MM, dd };
  return fillDate(rest, (field) => values[field] ?? "").replaceAll("{hour}", hour);
}

/** Returns a predicate that is true for a path, relative to `base`, that the layout gives to some partition. */
export function createPartitionFileTest({ rest, isHive }: FileLayout): (path: string) => boolean {
  if (isHive) return (path) => path.endsWith(rest) && parsePartitionPath(path.slice(0, -rest.length)) !== undefined;
  // A path contains no NUL, so it can mark the digits.
  const template = fillDate(rest, (field) => "\0".repeat(field.length)).replaceAll("{hour}", "\0\0");
  return (path) =>
    path.length === template.length &&
    template.split("").every((char, index) => (char === "\0" ? /\d/.test(path.charAt(index)) : char === path[index]));
}

// Refuses the files of Delta, Iceberg and Hudi tables. Only a table's log says which of its files are current.

import type { LandingFile, SourceFileServices } from "../../connectors/files/list.ts";
import { isUrl } from "../../storage/registry.ts";
import type { Store } from "../../storage/store.ts";
import { deduplicate, getOrCreate } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { getErrorCode } from "../../util/errors.ts";
import type { FileError } from "../deliveries.ts";
import { getDirectory } from "../file-names.ts";

type LandingServices = Pick<SourceFileServices, "openLandingStore">;

/** A file that a table format may have written: data, or an entry of its log. */
const TABLE_FILE = /\.(parquet|orc|avro|metadata\.json)$|(^|\/)(_delta_log|\.hoodie)\//i;

/** A partition directory, which is never the root of a table. */
const PARTITION_DIRECTORY = /(^|\/)([^/]+=[^/]*|[\d_-]+)\/$/;

/** Lists the directories above `path` that may be the root of a table, down from its bucket or project. */
function listPossibleRoots(path: string): string[] {
  const start = isUrl(path) ? path.indexOf("://") + 3 : 1;
  const ends = [...path.matchAll(/\//g)].flatMap(({ index }) => (index >= start ? [index + 1] : []));
  return ends.map((end) => path.slice(0, end)).filter((directory) => !PARTITION_DIRECTORY.test(directory));
}

/** Credentials may be limited to the prefix of the glob, so a directory that cannot be listed counts as empty. */
const hasFile = (store: Store, directory: string, pattern: RegExp): Promise<boolean> =>
  store.list(directory, 1).then(
    (objects) => objects.some(({ key }) => pattern.test(key)),
    (error) => (getErrorCode(error) === "PERMISSION_DENIED" ? false : Promise.reject(error)),
  );

/** Each format's log, and the directories below the root in which its files can be. */
const TABLE_FORMATS = [
  { name: "a Delta", logDirectory: "_delta_log/", logFile: /\d{20}\.[^/]*(json|parquet)$/, contents: /^/ },
  { name: "a Hudi", logDirectory: ".hoodie/", logFile: /\/hoodie\.properties$/, contents: /^/ },
  {
    name: "an Iceberg",
    logDirectory: "metadata/",
    logFile: /\.metadata\.json(\.gz)?$/,
    contents: /^(data|metadata)\/|^[^/]+=/,
  },
];

/** Returns an error for each of `newFiles` that is inside such a table. */
export async function findOpenTableFiles(
  { openLandingStore }: LandingServices,
  newFiles: readonly LandingFile[],
): Promise<FileError[]> {
  const paths = newFiles.flatMap(({ path }) => (TABLE_FILE.test(path) ? [path] : []));
  const logChecks = new Map<string, Promise<boolean>>();
  const findTable = async (directory: string): Promise<string | undefined> => {
    for (const root of listPossibleRoots(directory))
      for (const { name, logDirectory, logFile, contents } of TABLE_FORMATS) {
        const checkLog = async () => hasFile(await openLandingStore(root), logDirectory, logFile);
        if (
          contents.test(directory.slice(root.length)) &&
          (await getOrCreate(logChecks, root + logDirectory, checkLog))
        )
          return `${root} is ${name} table (it has ${logDirectory})`;
      }
    return undefined;
  };
  const tablesByDirectory = new Map(
    await mapConcurrently(
      deduplicate(paths.map(getDirectory)),
      8,
      async (directory) => [directory, await findTable(directory)] as const,
    ),
  );
  return paths.flatMap((path) => {
    const table = tablesByDirectory.get(getDirectory(path));
    const message = `${table}, which keeps the files of deleted and rewritten rows, so a glob would read rows that the table no longer has. Export the table to plain files, or narrow the glob to exclude it.`;
    return table ? [{ path, message, blocksTable: true }] : [];
  });
}

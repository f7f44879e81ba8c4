// Finds the lake's Iceberg tables. Nothing is cached, because gc and erase add versions without a commit.
import { MAIN_BRANCH } from "../../lake/log.ts";
import { readPublishFormats } from "../../publish/enabled-formats.ts";
import { getFileUri } from "../../publish/iceberg/manifests.ts";
import { listPublishedTables } from "../../publish/locations.ts";
import { listTablesWithVersions, readLatestVersions, type TableJob } from "../../publish/table-format/index.ts";
import { listViewNames } from "../../query/views.ts";
import type { ServerContext } from "../context.ts";

export interface LoadedTable {
  readonly metadataLocation: string;
  /** The content of the metadata file. */
  readonly metadataText: string;
}

/** Returns an explanation if the lake does not publish Iceberg. */
export async function findUnpublishedReason({ heads, session }: ServerContext): Promise<string | undefined> {
  if ((await heads.withHead(MAIN_BRANCH, readPublishFormats)).includes("iceberg")) return undefined;
  return `The lake ${session.services.store.url} does not publish Iceberg tables. Include "iceberg" in the publish setting of fde.config.ts, and run "fde backfill".`;
}

/** Lists the names that may have an Iceberg table. A name in a request becomes part of a key only if it is one of these. */
const listCandidateNames = ({ heads }: ServerContext): Promise<string[]> =>
  heads.withHead(MAIN_BRANCH, async (head) => listViewNames(head).sort());

const createJob = ({ session: { services, graph } }: ServerContext, names: readonly string[]): TableJob => ({
  store: services.store,
  checksums: services.checksums,
  config: graph.config,
  formats: ["iceberg"],
  publishedTables: listPublishedTables(["iceberg"], names),
});

export const listTableNames = async (context: ServerContext): Promise<string[]> =>
  listTablesWithVersions(createJob(context, await listCandidateNames(context)));

/** Returns the latest version of the table `name`, or undefined if there is no such table. */
export async function loadTable(context: ServerContext, name: string): Promise<LoadedTable | undefined> {
  if (!(await listCandidateNames(context)).includes(name)) return undefined;
  const [version] = await readLatestVersions(createJob(context, [name]));
  return version && { metadataLocation: getFileUri(version.tableState, version.key), metadataText: version.text };
}

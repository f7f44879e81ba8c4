// Removes formats from those that the lake publishes, and deletes their files.

import { MAIN_BRANCH } from "../lake/log.ts";
import { loadHead, type Session } from "../pipeline/session.ts";
import { ALL_FORMATS, type PublishFormats, readPublishFormats } from "../publish/enabled-formats.ts";
import { listHiveFiles } from "../publish/hive.ts";
import { getTablePrefix, listExistingTables } from "../publish/locations.ts";
import { publishRepairs } from "../publish/publish.ts";
import { deduplicate, sumBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";

export interface UnpublishOptions {
  /** Returns what would be deleted, without changing anything. */
  readonly dryRun?: boolean | undefined;
}

export interface UnpublishResult {
  readonly dryRun: boolean;
  /** The directories, relative to the lake, from which files are deleted. */
  readonly directories: readonly string[];
  /** The number of deleted files. */
  readonly files: number;
  /** The formats that the lake goes on publishing. */
  readonly formats: PublishFormats;
}

function parseFormats({ graph }: Session, names: readonly string[]): PublishFormats {
  if (!Array.isArray(names) || names.length === 0)
    throwUsageError(`unpublish takes a list of formats, such as ["delta"], but was given ${JSON.stringify(names)}.`);
  return names.map((name) => {
    const format = ALL_FORMATS.find((candidate) => candidate === name);
    if (!format) throwUsageError(`There is no format "${name}". ${suggestName(String(name), ALL_FORMATS)}`);
    if (graph.config.publish.includes(format))
      throwUsageError(
        `The config's publish is ${JSON.stringify(graph.config.publish)}, so the next run would publish "${format}" again. Remove it from publish first.`,
      );
    return format;
  });
}

export async function unpublishFormats(
  session: Session,
  names: readonly string[],
  { dryRun = false }: UnpublishOptions,
): Promise<UnpublishResult> {
  const { services, graph } = session;
  if (session.branch !== MAIN_BRANCH) throwUsageError("Only main is published, so unpublish takes no --branch.");
  const removedFormats = parseFormats(session, names);
  const head = await loadHead(session);
  const formats = await readPublishFormats(head, graph.config.publish);
  const hiveFiles = await listHiveFiles(head, removedFormats.includes("hive") ? Object.keys(head.tables) : [], false);
  const changes = hiveFiles.flatMap(({ change }) => change ?? []);
  const tables = (await listExistingTables(head.store)).filter(({ format }) => removedFormats.includes(format));
  if (!dryRun && head.commit)
    await publishRepairs(head, { ...services, config: graph.config }, { changes, removedFormats });
  return {
    dryRun,
    directories: [...deduplicate(changes.map(({ table }) => `${table}/`)), ...tables.map(getTablePrefix)].sort(),
    files: changes.length + sumBy(tables, ({ files = [] }) => files.length),
    formats: formats.filter((format) => !removedFormats.includes(format)),
  };
}

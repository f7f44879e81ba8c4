// Builds the SQL script that defines every view of a commit for plain DuckDB. The script lists every object, so the
// object keys of each month's chunk, which are a small part of the chunk, are cached locally.

import { decodeVersion } from "../lake/manifest-codec.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { StoredChunk } from "../lake/stored-chunk.ts";
import { quoteIdentifier, quoteLiteral } from "../sql/quote.ts";
import { readCacheFile, writeCacheFile } from "../storage/local-cache.ts";
import { deduplicate } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import type { StoredObjectListing } from "./stored-object-listing.ts";
import {
  buildPartitionsSql,
  listViewNames,
  type PathColumn,
  resolveViews,
  type ViewName,
  type ViewPartition,
} from "./views.ts";

const CACHE_FILE = "objects.json";

function buildObjectListing(chunk: StoredChunk): StoredObjectListing {
  const partitions = Object.values(chunk.partitions);
  return {
    versions: chunk.versions,
    places: partitions.map(({ version }) => version),
    objects: partitions.map(({ object = "" }) => object),
  };
}

function listPartitions(listing: StoredObjectListing): ViewPartition[] {
  const versions = listing.versions.map(decodeVersion);
  return listing.places.map((versionIndex, index) => ({
    version: assertDefined(versions[versionIndex], "partition version"),
    object: listing.objects[index],
  }));
}

export interface ScriptView extends ViewName {
  /** Oldest first. */
  readonly partitions: readonly ViewPartition[];
}

/** Returns every view of `snapshot`. Without `projectDirectory`, no local cache is used. */
export async function loadScriptViews(snapshot: Snapshot, projectDirectory?: string): Promise<ScriptView[]> {
  const views = await resolveViews(snapshot, listViewNames(snapshot));
  const refs = deduplicate(views.flatMap(({ manifest }) => Object.values(manifest.chunks)));
  const cachedListings =
    (projectDirectory && readCacheFile<Record<string, StoredObjectListing>>(projectDirectory, CACHE_FILE)) || {};
  const listings = Object.fromEntries(
    await mapConcurrently(
      refs,
      16,
      async (ref) => [ref, cachedListings[ref] ?? buildObjectListing(await snapshot.read(ref))] as const,
    ),
  );
  // A table's newest month changes with every run, so a miss on it alone does not justify rewriting the cache.
  const olderRefs = views.flatMap(({ manifest }) => Object.values(manifest.chunks).slice(0, -1));
  if (projectDirectory && olderRefs.some((ref) => !cachedListings[ref]))
    writeCacheFile(projectDirectory, CACHE_FILE, JSON.stringify(listings));

  return views.map((view) => {
    const monthListings = Object.values(view.manifest.chunks).map((ref) =>
      assertDefined(listings[ref], "object listing"),
    );
    const newestListings = monthListings.filter(({ places }) => places.length > 0).slice(-1);
    const partitions =
      view.name === view.table
        ? monthListings.flatMap(listPartitions)
        : newestListings.flatMap(listPartitions).slice(-1);
    return { ...view, partitions };
  });
}

/** Formats a script that creates `views`. `buildStoredSql` returns the query for a view of a materialized table. */
export function formatViewsScript(
  header: string,
  views: readonly ScriptView[],
  buildStoredSql: (view: ScriptView) => string,
): string {
  const buildViewStatement = (view: ScriptView): string => {
    const sql = view.manifest.view?.[view.name === view.table ? "all" : "latest"] ?? buildStoredSql(view);
    return `CREATE OR REPLACE VIEW ${quoteIdentifier(view.name)} AS\n${sql};\n`;
  };
  // A non-materialized view would otherwise use the time zone of the reader's machine.
  const timezone = views.find(({ manifest }) => manifest.view)?.manifest.view?.timezone;
  const settings = timezone ? [`SET TimeZone = ${quoteLiteral(timezone)};\n`] : [];
  return [header, ...settings, ...views.map(buildViewStatement)].join("\n");
}

export const buildViewsScript = (lakeUrl: string, views: readonly ScriptView[], pathColumn: PathColumn): string =>
  formatViewsScript("-- Written by fde with each commit.\n", views, ({ manifest, partitions }) =>
    buildPartitionsSql(manifest, partitions, (key) => `${lakeUrl}/${key}`, pathColumn),
  );

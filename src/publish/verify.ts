// Verifies the published Hive files and the view scripts against the head.

import type { PartitionChange } from "../lake/changes.ts";
import { parseKeyHash } from "../lake/keys.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { Finding } from "../lake/verify.ts";
import { buildViewsScript, loadScriptViews } from "../query/script.ts";
import { hashStoredFile } from "../storage/fetch.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import type { PublishFormats } from "./enabled-formats.ts";
import { type HiveFile, LIVE_VIEWS_KEY, listHiveFiles, VIEWS_KEY } from "./hive.ts";
import { isLatestFileCurrent } from "./latest-file.ts";
import { buildLiveScript } from "./live-script.ts";

export interface Mismatch extends Finding {
  /** The partition to publish again. */
  readonly change?: PartitionChange | undefined;
}

export const REPAIR_ADVICE = 'Run "fde verify --repair".';

/** Returns whether a file that should exist has the expected contents, or undefined if it is absent. */
async function isFileCurrent({ store }: Snapshot, { key, object = "", latestView }: HiveFile) {
  if (latestView) return isLatestFileCurrent(store, latestView, key);
  const actualHash = await hashStoredFile(store, key);
  return actualHash === undefined ? undefined : actualHash === parseKeyHash(object);
}

/** Returns a mismatch, or undefined if it is valid, for each Hive file of `tables` that exists or should exist. */
export async function checkHiveFiles(
  head: Snapshot,
  tables: readonly string[],
  signal?: AbortSignal,
  isHiveEnabled = true,
) {
  const files = await listHiveFiles(head, tables, isHiveEnabled);
  return mapConcurrently(files, 8, async (file): Promise<Mismatch | undefined> => {
    const { key: where, change } = file;
    signal?.throwIfAborted();
    if (!file.object && !file.latestView)
      return {
        where,
        change,
        message: `the head has no such file. ${change ? REPAIR_ADVICE : "Move it out of the lake."}`,
      };
    const isCurrent = await isFileCurrent(head, file);
    const message = `it is ${isCurrent === undefined ? "missing" : "not the file that the head names"}. ${REPAIR_ADVICE}`;
    return isCurrent ? undefined : { where, change, message };
  });
}

/**
 * Returns false for a lake that only release 0.1.0 has published. Its `_latest` files and tables and its live script
 * appear at the next run, so their absence is no finding.
 */
export async function isLatestPublished({ store }: Snapshot): Promise<boolean> {
  if (await store.stat(LIVE_VIEWS_KEY)) return true;
  return (await store.get(VIEWS_KEY))?.includes("filename = 'filename'") ?? false;
}

export async function checkViews(head: Snapshot, formats: PublishFormats): Promise<Finding[]> {
  const { store } = head;
  const views = await loadScriptViews(head);
  const expectedScripts = (await isLatestPublished(head))
    ? {
        [VIEWS_KEY]: buildViewsScript(store.url, views, "filename"),
        [LIVE_VIEWS_KEY]: buildLiveScript(store.url, views, formats),
      }
    : { [VIEWS_KEY]: buildViewsScript(store.url, views, "__object") };
  const findings = await mapConcurrently(Object.entries(expectedScripts), 2, async ([where, script]) =>
    (await store.get(where))?.toString() === script
      ? []
      : [{ where, message: `it does not describe the head. ${REPAIR_ADVICE}` }],
  );
  return findings.flat();
}

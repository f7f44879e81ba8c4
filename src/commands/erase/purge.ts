// Deletes every file that the head does not reference and that could still contain an erased record.

import type { RunRecord } from "../../definition/hooks.ts";
import { createPack, parseJson, type Ref } from "../../lake/documents.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import { hasBranchDeliveries } from "../../lake/ledger-branches.ts";
import { extendLedger } from "../../lake/ledger-pages.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import { writeRun } from "../../lake/runs.ts";
import type { PendingCommit, Snapshot } from "../../lake/snapshot.ts";
import { loadHead, type Session } from "../../pipeline/session.ts";
import { commitAndPublish } from "../../pipeline/transaction.ts";
import { findExpiredTableFiles } from "../../publish/maintenance.ts";
import { republishTables } from "../../publish/publish.ts";
import type { Store } from "../../storage/store.ts";
import { deduplicate } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { findLakeAndCacheGarbage, purgeCaches } from "../caches/registry.ts";
import type { ErasureScope } from "./rebuild.ts";

async function mapValues<T, R>(record: Readonly<Record<string, T>>, mapValue: (value: T) => Promise<R>) {
  return Object.fromEntries(
    await mapConcurrently(Object.entries(record), 8, async ([key, value]) => [key, await mapValue(value)] as const),
  );
}

/**
 * Copies the main branch into a new pack, without its failures, whose messages quote values. gc retains a whole pack
 * while any of its documents is referenced, so an old message would otherwise survive.
 */
async function repackMainBranch(head: Snapshot, command: string): Promise<PendingCommit> {
  const { root, tables, read, readLedger, readFullLedger } = head;
  const pack = createPack();
  const copyDocument = async <T>(ref: Ref<T>): Promise<Ref<T>> => pack.add(await read(ref));
  const manifests = await mapValues(tables, async (ref) => {
    const manifest = await read(ref);
    const chunks = await mapValues(manifest.chunks, async (chunk) =>
      pack.add({ ...(await read(chunk)), failures: {} }),
    );
    return pack.add({ ...manifest, chunks });
  });
  const [ledger, pendingDeletes] = [
    await extendLedger(read, [], await readLedger(), pack),
    root.pendingDeletes && (await copyDocument(root.pendingDeletes)),
  ];
  const hasDeletedDeliveries = hasBranchDeliveries(await readFullLedger()) || root.hasDeletedDeliveries;
  return {
    command,
    pack,
    root: { ...root, ledger, pendingDeletes, hasDeletedDeliveries, branches: { [MAIN_BRANCH]: { tables: manifests } } },
    changes: [],
  };
}

const CLEARED_MESSAGE = "(removed by an erasure)";

/** Clears all messages in the run history, since a message may quote any field of a record. */
async function clearMessages(store: Store): Promise<void> {
  await mapConcurrently(await store.list(KEY_PREFIXES.runs), 16, async ({ key }) => {
    const bytes = await store.get(key);
    const run = bytes && parseJson<RunRecord>(bytes);
    if (!run?.tables) return store.delete([key]);
    const tables = await mapValues(run.tables, async (table) => ({
      ...table,
      errors: table.errors.map(() => CLEARED_MESSAGE),
    }));
    const cleared = { ...run, tables, error: run.error && CLEARED_MESSAGE, notes: [] };
    if (JSON.stringify(cleared) !== JSON.stringify(run)) await writeRun(store, key, cleared);
  });
}

/** Returns the number of files deleted from the lake. */
export async function purgeErasedData(
  session: Session,
  { graph, affectedTables }: Pick<ErasureScope, "graph" | "affectedTables">,
  command: string,
) {
  const { store, dir } = session.services;
  const unaffectedTables = graph.tables.filter(({ name }) => !affectedTables.has(name));
  await commitAndPublish(session, async (head) => ({ pendingCommit: await repackMainBranch(head, command) }));
  // The cutoff is Infinity instead of the current time, since the store's clock may be ahead of the local one.
  const { files } = await commitAndPublish(session, (head) => findLakeAndCacheGarbage(head, graph.tables, Infinity));
  // Table statistics contain values. Republishing first removes any table that is too corrupt to be expired.
  const publishContext = {
    config: session.graph.config,
    checksums: session.services.checksums,
    engine: session.services.engine,
    signal: session.services.signal,
  };
  await republishTables(await loadHead(session), publishContext, []);
  const expiredTableFiles = await findExpiredTableFiles(store, publishContext, {
    oldest: Infinity,
    pendingDeletes: new Set(),
  });
  const garbageKeys = deduplicate([...expiredTableFiles, ...files].map(({ key }) => key));
  await store.delete(garbageKeys);
  const purgedKeys = await purgeCaches({ store, projectDirectory: dir, unaffectedTables });
  await clearMessages(store);
  return new Set([...garbageKeys, ...purgedKeys]).size;
}

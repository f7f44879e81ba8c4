// The first step of an erasure: searches every delivery in the ledger, including retracted and superseded ones.

import { rmSync } from "node:fs";
import { createRedactionKeyFunction, listInputReaders, listRowVersionings } from "../../ingest/erasure/filter.ts";
import type { RedactionContext } from "../../ingest/erasure/find.ts";
import {
  createEmptyReplacement,
  type RedactionResult,
  type RedactionSpec,
  redactFile,
} from "../../ingest/erasure/redact.ts";
import { type RedactionTarget, TargetResolver } from "../../ingest/erasure/targets.ts";
import { mergeTombstones } from "../../ingest/erasure/tombstones.ts";
import { redactRawCopy } from "../../ingest/erasure/unread/redact-copy.ts";
import { createUnreadPartsSpec } from "../../ingest/erasure/unread/spec.ts";
import { withLocalDeliveries } from "../../ingest/load/local-files.ts";
import { ChecksumError } from "../../lake/checksum.ts";
import {
  type DeliveryEntry,
  type Erasure,
  getContentHash,
  type LedgerEntry,
  listErasures,
  listUnretractedDeliveries,
} from "../../lake/ledger.ts";
import type { Session } from "../../pipeline/session.ts";
import type { FileSpec, LocalFile } from "../../readers/file-spec.ts";
import { deduplicate, deduplicateBy, getOrCreate, groupBy, sumBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { createNonce } from "../../util/hash.ts";
import { addSources, buildErasureEntry } from "./entry.ts";
import { replaceMissingFile } from "./missing-file.ts";
import { resolveSubject } from "./subject.ts";
import { findUndeclaredSources } from "./undeclared.ts";

/** The search result for one file's content, and all the deliveries that share that content. */
export interface SearchHit {
  readonly deliveries: readonly DeliveryEntry[];
  readonly result: RedactionResult;
  /** The empty file that replaces the content if it is removed entirely. */
  readonly emptyFile?: LocalFile | undefined;
}

export interface SearchResult {
  readonly erasure: Erasure;
  /** The same erasure, if the ledger has it already. */
  readonly existingErasure: Erasure | undefined;
  /** The files that contain matching records, or may. */
  readonly hits: readonly SearchHit[];
}

const countValues = ({ targets }: RedactionSpec): number => sumBy(targets, ({ erased }) => erased.length);

export type Searcher = (ledger: readonly LedgerEntry[]) => Promise<SearchResult>;

/** Adds to `result` the tombstones of periods that `file` loses only when all erasures in `combinedSpec` are applied. */
async function addCombinedTombstones(
  context: RedactionContext,
  file: LocalFile,
  result: RedactionResult,
  combinedSpec: RedactionSpec | undefined,
): Promise<RedactionResult> {
  if ("problem" in result || result.records === 0 || !combinedSpec) return result;
  const combinedResult = await redactFile(context, file, combinedSpec);
  if ("problem" in combinedResult) return result;
  if (combinedResult.records > 0) rmSync(combinedResult.local);
  return { ...result, tombstones: mergeTombstones(result.tombstones, combinedResult.tombstones) };
}

/** Creates a searcher that caches its result for each file, so that a retry with a newer ledger reads only new files. */
export async function createSearcher(session: Session, columnName: string, value: string): Promise<Searcher> {
  const { graph, services } = session;
  const readers = listInputReaders(services, graph).filter(({ table }) => !table.holdsRejects);
  const subject = await resolveSubject(session, readers, columnName, value);
  const [{ column: firstColumn }] = subject.matches;
  const fields = deduplicate([subject.name, ...subject.matches.flatMap(({ column }) => column.fields)]);
  /** The spec for a file that no table reads any longer: only the erased column is read. */
  const fallbackSpec: FileSpec = {
    columns: [{ ...firstColumn, name: subject.name, fields, sql: undefined, from: undefined, optional: false }],
    options: {},
    glob: "**",
    timezone: services.timezone,
  };
  const newSalt = createNonce() + createNonce();
  const context = { ...services, reader: await services.reader() };
  const resultCache = new Map<string, Promise<Omit<SearchHit, "deliveries">>>();

  return async (ledger) => {
    const { erasure: declaredErasure, existingErasure } = buildErasureEntry(ledger, readers, subject, newSalt);
    const undeclaredSources = await findUndeclaredSources(session, readers, ledger, declaredErasure, firstColumn);
    const erasure = addSources(declaredErasure, undeclaredSources);
    const otherErasures = listErasures(ledger).filter((entry) => entry !== existingErasure);
    const singleResolver = new TargetResolver([erasure], ledger);
    const combinedResolver = new TargetResolver([...otherErasures, erasure], ledger);
    const { column, salt, hashes } = erasure;
    const listTargets = (resolver: TargetResolver, deliveries: readonly DeliveryEntry[]): RedactionTarget[] =>
      deduplicateBy(
        deduplicateBy(deliveries, ({ path }) => path).flatMap((delivery) => {
          const pathReaders = readers.filter(({ match }) => match(delivery.path));
          if (pathReaders.length > 0) return resolver.resolveTargets(pathReaders, delivery).targets;
          return [{ spec: fallbackSpec, erased: [{ column, salt, hashes }] }];
        }),
      );
    const activeDeliveries = ledger.filter((entry) => entry.kind === "delivery").filter(({ dropped }) => !dropped);
    const rawCopyHashes = new Set(activeDeliveries.flatMap(({ raw, hash }) => (raw ? [hash] : [])));
    const getRedactionKey = createRedactionKeyFunction(graph, [erasure]);
    const deliveriesByContent = groupBy(
      activeDeliveries.filter(({ raw, hash }) => raw || !rawCopyHashes.has(hash)),
      ({ raw, hash, path }) => (raw ?? hash) + getRedactionKey(path),
    );
    let searchedCount = 0;
    const searchContent = async ([key, deliveries]: [string, DeliveryEntry[]]): Promise<SearchHit[]> => {
      services.signal?.throwIfAborted();
      const lastDelivery = assertDefined(deliveries.at(-1), "last delivery");
      const targets = listTargets(singleResolver, deliveries);
      if (!lastDelivery.raw && targets.some(({ spec }) => spec === fallbackSpec)) return [];
      const contentReaders = readers.filter(({ match }) => deliveries.some(({ path }) => match(path)));
      const unreadParts = lastDelivery.raw
        ? createUnreadPartsSpec([erasure], lastDelivery.path, contentReaders, targets)
        : undefined;
      if (targets.length === 0 && !unreadParts) return [];
      const redaction = {
        targets,
        periodAssignments: contentReaders.flatMap((reader) => reader.periodAssignments),
        rowVersionings: listRowVersionings(contentReaders, ledger),
        unreadParts,
      };
      // A landing file still contains the records of earlier erasures.
      const combined = lastDelivery.raw
        ? redaction
        : { ...redaction, targets: listTargets(combinedResolver, deliveries) };
      const searchFile = () =>
        withLocalDeliveries(
          services,
          [{ path: lastDelivery.path, raw: lastDelivery.raw, hash: getContentHash(lastDelivery) }],
          async ([localFile]) => {
            const file = assertDefined(localFile, "local delivery file");
            const singleResult = await redactRawCopy(context, file, redaction);
            const combinedSpec = countValues(combined) > countValues(redaction) ? combined : undefined;
            const result = await addCombinedTombstones(context, file, singleResult, combinedSpec);
            return {
              result,
              emptyFile: "problem" in result ? await createEmptyReplacement(context, file, redaction) : undefined,
            };
          },
        ).catch(async (error) => {
          if (error instanceof ChecksumError) return { result: { problem: error.message } };
          if (!hasErrorKind(error, "data") || lastDelivery.raw) throw error;
          const emptyFile = await replaceMissingFile(session, contentReaders, ledger, lastDelivery);
          return { result: { problem: "it is missing or has changed." }, emptyFile };
        });
      const { result, emptyFile } = await getOrCreate(
        resultCache,
        JSON.stringify([key, targets, countValues(combined)]),
        searchFile,
      );
      services.onProgress?.({ step: "reading", done: ++searchedCount, total: deliveriesByContent.size });
      return "problem" in result || result.records > 0 ? [{ deliveries, result, emptyFile }] : [];
    };
    const unretracted = new Set<LedgerEntry>(
      [...groupBy(ledger, ({ path }) => path).values()].flatMap(listUnretractedDeliveries),
    );
    const latestDeliveries = new Set(deduplicateBy(activeDeliveries, ({ path }) => path));
    // A file without a raw copy is available only in its latest, unretracted version.
    const isAvailable = (entry: DeliveryEntry): boolean =>
      Boolean(entry.raw) || (unretracted.has(entry) && latestDeliveries.has(entry));
    const availableContents = [...deliveriesByContent].filter(([, deliveries]) => deliveries.some(isAvailable));
    return { erasure, existingErasure, hits: (await mapConcurrently(availableContents, 4, searchContent)).flat() };
  };
}

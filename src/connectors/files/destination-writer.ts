import { rmSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { ToFiles } from "../../definition/destination-kinds/files.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import type { Manifest, Partition } from "../../lake/manifest.ts";
import { encodeCsv, encodeJsonLines } from "../../query/row-text.ts";
import { streamRows } from "../../query/stream-rows.ts";
import { buildPartitionsSql } from "../../query/views.ts";
import { quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { removeEmptyDirectories } from "../../storage/local/fs-utils.ts";
import { openStore } from "../../storage/registry.ts";
import type { Store } from "../../storage/store.ts";
import { createTempPath } from "../../storage/temp-directory.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, FdeError } from "../../util/errors.ts";
import { writeChunksToFile } from "../../util/file-write.ts";
import { computeFileHash, hashJson } from "../../util/hash.ts";
import type { DestinationWriter, ExportBatch, ExportContext } from "../destination.ts";
import { createFileGuard, resolveRealDirectory } from "./file-guard.ts";
import { checkLayout, type FileLayout, getPartitionFilePath, parseFileLayout } from "./file-layout.ts";
import { MarkerDirectory } from "./marker-directory.ts";

function writeFile(context: ExportContext, layout: FileLayout, manifest: Manifest, partition: Partition, path: string) {
  const { checksums, engine } = context;
  return checksums.withVerifiedFiles([assertDefined(partition.object, "partition object")], (paths) => {
    // In a Hive layout, `ds` and `hour` come from the path.
    const columns = layout.isHive ? quoteIdentifiers(partition.version.columns.map(({ name }) => name)) : "*";
    const sql = `SELECT ${columns} FROM (${buildPartitionsSql(manifest, [partition], (key) => paths.get(key))})`;
    if (layout.format === "parquet") return engine.run(`COPY (${sql}) TO ${quoteLiteral(path)} (FORMAT parquet)`);
    const encodeRows = layout.format === "csv" ? encodeCsv : encodeJsonLines;
    return streamRows(engine, sql, partition.rows, (rows) => writeChunksToFile(path, encodeRows(rows)));
  });
}

/** Returns true if the destination's files are moved and copied with the project. */
const isInProject = ({ projectDirectory }: ExportContext, { url }: Store): boolean =>
  `${url}/`.startsWith(resolveRealDirectory(projectDirectory, "."));

async function hasAnyFile(destinationStore: Store, layout: FileLayout, labels: readonly string[]): Promise<boolean> {
  for (const label of labels.toSorted().reverse())
    if (await destinationStore.stat(getPartitionFilePath(layout, label))) return true;
  return false;
}

/** Returns the path of a file that `batch` would overwrite, and that fde did not write. */
async function findForeignFile(
  context: ExportContext,
  layout: FileLayout,
  destinationStore: Store,
  markers: MarkerDirectory,
  { manifest, partitions, ownedLabels }: ExportBatch,
): Promise<string | undefined> {
  const newPartitions = [...partitions].filter(([label]) => !ownedLabels.has(label));
  const existingFiles = await mapConcurrently(newPartitions, 16, async ([label, partition]) => {
    const file = getPartitionFilePath(layout, label);
    return (await destinationStore.stat(file)) ? [{ file, partition }] : [];
  }).then((files) => files.flat());
  if (existingFiles.length === 0) return undefined;
  // Read the labels again: a concurrent writer may have added both a label and its file.
  const currentLabels = [...ownedLabels, ...(await markers.readState()).ownedLabels];
  const ownedFiles = new Set(currentLabels.map((label) => getPartitionFilePath(layout, label)));
  for (const { file, partition } of existingFiles) {
    if (ownedFiles.has(file)) continue;
    if (!isInProject(context, destinationStore)) return file;
    // Files that moved with the project may have no marker. Replacing a file with the same bytes loses nothing.
    const path = context.tempFiles.allocatePath();
    await writeFile(context, layout, assertDefined(manifest, "manifest"), partition, path);
    const isIdentical = (await computeFileHash(path)) === (await computeFileHash(`${destinationStore.url}/${file}`));
    rmSync(path);
    if (!isIdentical) return file;
  }
  return undefined;
}

async function writeFiles(
  context: ExportContext,
  layout: FileLayout,
  destinationStore: Store,
  { manifest, partitions, labels }: ExportBatch,
) {
  const labelsToWrite = labels.filter((label) => partitions.has(label));
  const expectedPaths = new Set([...partitions.keys()].map((label) => getPartitionFilePath(layout, label)));
  let doneCount = 0;
  await mapConcurrently(labelsToWrite, 4, async (label) => {
    context.reportProgress(doneCount++, labelsToWrite.length);
    const path = createTempPath(destinationStore.scratch);
    await writeFile(
      context,
      layout,
      assertDefined(manifest, "manifest"),
      assertDefined(partitions.get(label), "partition"),
      path,
    );
    await destinationStore.adopt([{ path, key: getPartitionFilePath(layout, label) }]);
  });
  await destinationStore.delete(
    labels.map((label) => getPartitionFilePath(layout, label)).filter((file) => !expectedPaths.has(file)),
  );
}

/** Files have no lock, so a take-over can only be detected after `batch` has overwritten the new owner's files. */
async function assertStillOwner(markers: MarkerDirectory, { marker, labels }: ExportBatch): Promise<void> {
  if (!(await markers.wasTakenOver(marker))) return;
  await markers.markStale(labels);
  throw new FdeError(
    "data",
    'another lake took it over during this send, so it may have files from both. Run "fde run" on that lake, which replaces them all.',
  );
}

export function createFilesWriter(context: ExportContext, destination: ToFiles): DestinationWriter {
  const { projectDirectory, graph } = context;
  const layout = parseFileLayout(destination);
  const outputDirectory = resolveRealDirectory(projectDirectory, layout.base);
  return {
    location: ["files", outputDirectory, layout.rest, layout.isHive ? "hive" : "plain"],
    configFingerprint: layout.format,
    keepsLatestOnly: false,
    async withConnection(work) {
      // Disable the cache, so that no copy of the exported files stays on this machine.
      const destinationStore = await openStore(outputDirectory, {
        ...graph.config,
        cacheDir: context.tempFiles.directory,
        cacheBytes: 0,
      });
      try {
        const markerKey = hashJson([layout.rest, layout.isHive]).slice(0, 16);
        const markers = new MarkerDirectory(destinationStore, markerKey);
        return await work({
          async readState(listSentLabels) {
            const state = await markers.readState();
            const labels = state.markers.length > 0 ? [...state.ownedLabels] : await listSentLabels();
            const isEmpty = !(await hasAnyFile(destinationStore, layout, labels));
            return { ...state, isEmpty, isCopy: state.isCopy && isInProject(context, destinationStore) };
          },
          async writeBatch(batch) {
            // Check again: the stored grain may differ from the definition's, and a source may match only some dates.
            if (batch.manifest) checkLayout(layout, batch.manifest.grain);
            const checkFilePath = createFileGuard(projectDirectory, graph, context.store.url);
            for (const label of batch.labels) checkFilePath(outputDirectory + getPartitionFilePath(layout, label));
            const foreignFile = await findForeignFile(context, layout, destinationStore, markers, batch);
            if (foreignFile && (await markers.hasNewOwner(batch.marker))) return "conflict";
            if (foreignFile) {
              const problem = `${outputDirectory}${foreignFile} is a file that this lake did not write, and sending would overwrite it`;
              throw new FdeError("data", `${problem}. Move or delete such files, or choose another path.`);
            }
            if (!(await markers.writeMarker(batch.marker))) return "conflict";
            // Labels are added before their files and removed after them, so a crash leaves no file unlisted.
            await markers.updateLabels([...batch.ownedLabels, ...batch.labels], []);
            await writeFiles(context, layout, destinationStore, batch).finally(() => assertStillOwner(markers, batch));
            const removedLabels = batch.labels.filter((label) => !batch.partitions.has(label));
            await markers.updateLabels([...batch.partitions.keys()], removedLabels);
            return "written";
          },
        });
      } finally {
        await destinationStore.close();
        if (isAbsolute(outputDirectory)) removeEmptyDirectories(outputDirectory, KEY_PREFIXES.temp);
      }
    },
  };
}

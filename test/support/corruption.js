// Corrupts files of a test project's lake, and commits wrong rows with valid checksums.
import { chmodSync, copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { buildChunks } from "../../src/lake/chunk-writer.ts";
import { createPack } from "../../src/lake/documents.ts";
import { encodeManifest } from "../../src/lake/manifest-codec.ts";
import { loadHeadSnapshot, replaceBranchTables, writeCommit } from "../../src/lake/snapshot.ts";
import { LocalStore } from "../../src/storage/local/local-store.ts";
import { parsePeriod } from "../../src/time/period.ts";
import { getLakePath } from "../lake/support.js";
import { formatDay } from "./project.js";

const readHead = (project) => loadHeadSnapshot(new LocalStore(getLakePath(project)));

export async function getObjectKey(project, table, dayNumber) {
  const { partitions } = await (await readHead(project)).readTable(table);
  return partitions.get(parsePeriod(formatDay(dayNumber))).object;
}

export async function getRawKey(project, path) {
  return (await (await readHead(project)).readLedger()).findLast((entry) => entry.raw && entry.path === path).raw;
}

export const flipByte = (bytes) => bytes.map((byte, index) => (index === 20 ? byte ^ 1 : byte));

/** Changes the file in place, so every hard link to it is corrupt too. */
export function corruptFile(project, key, change = flipByte) {
  const path = getLakePath(project, key);
  chmodSync(path, 0o644);
  writeFileSync(path, change(readFileSync(path)));
}

/** Replaces a partition's rows with those in `donor` and leaves it up to date, as a build from a corrupt input did. */
export async function injectWrongPartition(project, donor, table, dayNumber) {
  const period = parsePeriod(formatDay(dayNumber));
  const head = await readHead(project);
  const stored = await head.readTable(table);
  const { object, rows, bytes, digests } = (await (await readHead(donor)).readTable(table)).partitions.get(period);
  copyFileSync(getLakePath(donor, object), getLakePath(project, object));
  const wrongPartition = { ...stored.partitions.get(period), object, rows, bytes, digests };
  const contents = { ...stored, partitions: new Map([...stored.partitions, [period, wrongPartition]]) };
  const pack = createPack();
  const manifest = pack.add(encodeManifest({ ...stored.manifest, chunks: buildChunks("day", contents, stored, pack) }));
  const root = replaceBranchTables(head, { ...head.tables, [table]: manifest });
  await writeCommit(head, { command: "test", changes: [], pack, root });
  await project.verify({ repair: true });
}

export async function listFindings(project, options) {
  return (await project.verify(options)).findings.map(({ where, message }) => `${where}: ${message}`);
}

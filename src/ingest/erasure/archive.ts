// Copies a zip archive with some of its members replaced.

import { createReadStream, statSync } from "node:fs";
import { Zip, ZipDeflate } from "fflate";
import { checkCompressionRatio } from "../../readers/limits.ts";
import { withZipEntries, type ZipEntry } from "../../readers/zip/archive.ts";
import { isMetadataEntry } from "../../readers/zip/members.ts";
import { sumBy } from "../../util/collections.ts";
import { writeChunksToFile } from "../../util/file-write.ts";

async function* generateArchive(entries: readonly ZipEntry[], replacements: ReadonlyMap<string, string | null>) {
  const chunks: Uint8Array[] = [];
  const zip = new Zip((error, chunk) => {
    if (error) throw error;
    chunks.push(chunk);
  });
  // Metadata is omitted, since a hidden file may be a backup or a preview of a member.
  for (const { name, readBytes } of entries.filter(
    (entry) => !isMetadataEntry(entry) && replacements.get(entry.name) !== null,
  )) {
    // A fixed modification time makes the output deterministic.
    const member = Object.assign(new ZipDeflate(name), { mtime: "1980-06-01T00:00" });
    zip.add(member);
    const replacementPath = replacements.get(name);
    for await (const bytes of replacementPath ? createReadStream(replacementPath) : readBytes()) {
      member.push(bytes);
      yield* chunks.splice(0);
    }
    member.push(new Uint8Array(), true);
  }
  zip.end();
  yield* chunks;
}

/** `replacements` maps the name of a member to the path of its new content, or to null to omit it. */
export const rewriteArchive = (
  sourcePath: string,
  replacements: ReadonlyMap<string, string | null>,
  outputPath: string,
) =>
  withZipEntries(sourcePath, (entries) => {
    // The entries that no table reads are decompressed here for the first time.
    checkCompressionRatio(
      statSync(sourcePath).size,
      sumBy(entries, ({ size }) => size),
    );
    return writeChunksToFile(outputPath, generateArchive(entries, replacements));
  });

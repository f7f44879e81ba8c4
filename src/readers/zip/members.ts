// Extracts the data files of a zip archive, each of which is then read like a delivered file.

import { statSync } from "node:fs";
import picomatch from "picomatch";
import { createTempPath } from "../../storage/temp-directory.ts";
import { compareAscending, sumBy } from "../../util/collections.ts";
import { withFileReader } from "../../util/file-read.ts";
import { writeChunksToFile } from "../../util/file-write.ts";
import { suggestName } from "../../util/format.ts";
import { hashJson } from "../../util/hash.ts";
import { detectCompression, readDecompressedBytes } from "../decompress.ts";
import type { LocalFile } from "../file-spec.ts";
import { checkCompressionRatio, MAX_ZIP_MEMBERS, rejectFile } from "../limits.ts";
import { detectContainer, RESAVE_ADVICE, rejectUnsupportedFormat } from "../signatures.ts";
import { withZipEntries, type ZipEntry } from "./archive.ts";

/** Directories, hidden files, and what macOS, Windows and Hadoop add to a directory. */
const METADATA_NAME = /\/$|(^|\/)(__MACOSX\/|\.(?!\/)|(Thumbs\.db|desktop\.ini|_SUCCESS)$)/;

export const isMetadataEntry = ({ name }: ZipEntry): boolean => METADATA_NAME.test(name);

/** Returns true for an xlsx workbook, and false for an archive of files. Rejects any other zip-based document. */
function isWorkbook(entries: readonly ZipEntry[]): boolean {
  const hasEntry = (expectedName: string): boolean => entries.some(({ name }) => name === expectedName);
  if (hasEntry("xl/workbook.xml")) return true;
  if (hasEntry("xl/workbook.bin")) rejectUnsupportedFormat("a binary Excel workbook (xlsb)", RESAVE_ADVICE);
  if (hasEntry("mimetype") && hasEntry("content.xml"))
    rejectUnsupportedFormat("an OpenDocument file (ods)", RESAVE_ADVICE);
  if (hasEntry("Index/Document.iwa")) rejectUnsupportedFormat("an Apple Numbers or Pages file", RESAVE_ADVICE);
  if (hasEntry("word/document.xml")) rejectUnsupportedFormat("a Word document (docx)");
  return false;
}

/** Returns the data files that match `glob`, in order of name. */
function selectMembers(entries: readonly ZipEntry[], glob: string | undefined): ZipEntry[] {
  const files = entries.filter((entry) => !isMetadataEntry(entry)).sort((a, b) => compareAscending(a.name, b.name));
  const isMatch = glob ? picomatch(glob, { basename: !glob.includes("/") }) : () => true;
  const members = files.filter(({ name }) => isMatch(name));
  if (glob && members.length === 0 && files.length > 0) {
    const names = files.map(({ name }) => name);
    rejectFile(`no file in it matches \`members\` "${glob}". ${suggestName(glob, names)}`);
  }
  if (members.length > MAX_ZIP_MEMBERS)
    rejectFile(`it has ${members.length} data files, more than the limit of ${MAX_ZIP_MEMBERS}. Unzip it.`);
  const duplicate = members.find(({ name }, index) => name === members[index - 1]?.name);
  if (duplicate) rejectFile(`it has two files named ${duplicate.name}. Remove one.`);
  return members;
}

/** Yields the sizes that a compressed member expands to, since they count towards the limit of its archive. */
async function* listNestedSizes({ name, local }: LocalFile): AsyncGenerator<number> {
  const magic = withFileReader(local, (readAt) => readAt(0, 4));
  const compression = detectCompression(magic);
  if (compression !== "none") for await (const { length } of readDecompressedBytes(local, compression)) yield length;
  if (detectContainer(magic) !== "zip") return;
  yield await withZipEntries(local, (entries) =>
    isWorkbook(entries)
      ? sumBy(entries, ({ size }) => size)
      : rejectFile(`${name} is a zip archive inside another. Unzip the outer one.`),
  );
}

/**
 * Extracts the members that match `glob` to `tempDirectory`, under generated names. Returns undefined if `file` is not
 * an archive of files.
 */
export async function extractMembers(
  file: LocalFile,
  glob: string | undefined,
  tempDirectory: string,
): Promise<LocalFile[] | undefined> {
  return withZipEntries(file.local, async (entries) => {
    if (isWorkbook(entries)) return undefined;
    const selectedEntries = selectMembers(entries, glob);
    const archiveSize = statSync(file.local).size;
    let totalSize = sumBy(selectedEntries, ({ size }) => size);
    checkCompressionRatio(archiveSize, totalSize);
    const members: LocalFile[] = [];
    for (const { name, readBytes } of selectedEntries) {
      const member = { name, local: createTempPath(tempDirectory), hash: hashJson([file.hash, name]) };
      await writeChunksToFile(member.local, readBytes());
      for await (const size of listNestedSizes(member)) {
        totalSize += size;
        checkCompressionRatio(archiveSize, totalSize);
      }
      members.push(member);
    }
    return members;
  });
}

// Recognizes file formats by their first bytes, which are more reliable than the extension.

import { rejectFile } from "./limits.ts";

/** The number of leading bytes that covers every signature. A tar header has its own at offset 257. */
export const SIGNATURE_LENGTH = 512;

export type Container = "parquet" | "zip" | "avro";

const CONTAINERS = new Map<string, Container>([
  ["PAR1", "parquet"],
  ["PK\u0003\u0004", "zip"],
  ["PK\u0005\u0006", "zip"],
  ["Obj\u0001", "avro"],
]);

/** Detects a supported binary format from a file's first four bytes. An xlsx file is a zip archive. */
export const detectContainer = (magic: Buffer): Container | undefined => CONTAINERS.get(magic.toString("latin1", 0, 4));

const EXPORT_ADVICE = "Export it as Parquet, CSV or JSON.";
const RECOMPRESS_ADVICE = "Deliver it uncompressed, or as gzip, zstd or zip.";
export const RESAVE_ADVICE = "Save it as plain xlsx or as CSV.";

const toHex = (text: string): string => Buffer.from(text, "latin1").toString("hex");

/** Each pattern matches the bytes in hex. Where text could start the same way, it requires a binary byte too. */
const UNSUPPORTED_SIGNATURES: readonly (readonly [pattern: string, description: string, advice: string])[] = [
  ["d0cf11e0", "an old or password-protected Excel file (xls)", RESAVE_ADVICE],
  [`${toHex("ORC")}(..)*?0[0-8]`, "an ORC file", EXPORT_ADVICE],
  [`${toHex("ARROW1")}00|${toHex("FEA1")}00`, "an Arrow (Feather) file", EXPORT_ADVICE],
  ["ffffffff....0000", "an Arrow stream", EXPORT_ADVICE],
  [`${toHex("PARE")}(..)*?0[0-8]`, "an encrypted Parquet file", "Deliver it decrypted."],
  [`${toHex("SQLite format 3")}00`, "a SQLite database", EXPORT_ADVICE],
  [`.{16}${toHex("DUCK")}..00`, "a DuckDB database", EXPORT_ADVICE],
  [`${toHex("PGDMP")}01`, "a pg_dump archive", EXPORT_ADVICE],
  [`00010000${toHex("Standard ")}`, "an Access database", EXPORT_ADVICE],
  [`${toHex("SEQ")}06`, "a Hadoop sequence file", EXPORT_ADVICE],
  [`89${toHex("HDF")}`, "an HDF5 file", EXPORT_ADVICE],
  [`${toHex("%PDF-")}3.2e`, "a PDF document", EXPORT_ADVICE],
  [`89${toHex("PNG")}|ffd8ff`, "an image", "Exclude it from the glob."],
  [toHex("-----BEGIN PGP MESSAGE"), "a PGP message", "Deliver it decrypted."],
  ["377abcaf271c", "a 7z archive", RECOMPRESS_ADVICE],
  [`${toHex("Rar!")}1a07`, "a RAR archive", RECOMPRESS_ADVICE],
  [`.{514}${toHex("ustar")}(00|202000)`, "a tar archive", "Extract its files, or deliver them as zip."],
  ["fd377a585a00", "an xz file", RECOMPRESS_ADVICE],
  [`${toHex("BZh")}3.(314159265359|177245385090)`, "a bzip2 file", RECOMPRESS_ADVICE],
  ["04224d18", "an LZ4 file", RECOMPRESS_ADVICE],
  [`89${toHex("LZO")}`, "an LZO file", RECOMPRESS_ADVICE],
  [`ff060000${toHex("sNaPpY")}|82${toHex("SNAPPY")}`, "a Snappy file", RECOMPRESS_ADVICE],
  ["1f9d", "a Unix compress (.Z) file", RECOMPRESS_ADVICE],
];

const UNSUPPORTED_FORMATS = UNSUPPORTED_SIGNATURES.map(([pattern, description, advice]) => ({
  pattern: new RegExp(`^(?:${pattern})`),
  description,
  advice,
}));

export const rejectUnsupportedFormat = (description: string, advice = EXPORT_ADVICE): never =>
  rejectFile(`it is ${description}, which is not supported. ${advice}`);

/** Rejects a file whose first bytes, `magic`, are those of a known format that no reader supports. */
export function checkSignature(magic: Buffer): void {
  const hex = magic.toString("hex");
  const format = UNSUPPORTED_FORMATS.find(({ pattern }) => pattern.test(hex));
  if (format) rejectUnsupportedFormat(format.description, format.advice);
}

/** Rejects text that starts with `head` if it is markup. A CSV header such as `<DATE>,<CLOSE>` closes no element. */
export function checkMarkup(head: string): void {
  const [, name] = /^\s*<([?!]?[\w:.-]+)/.exec(head) ?? [];
  if (!name) return;
  if (/^\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>]|table[\s>]\s*(<|\w+=))/i.test(head))
    rejectUnsupportedFormat("an HTML page");
  if (/^(\?xml|!doctype)$/i.test(name) || /^\s*<[^<>]*>\s*<.*(<\/[\w:.-]+|\/)>/s.test(head))
    rejectUnsupportedFormat("an XML document");
}

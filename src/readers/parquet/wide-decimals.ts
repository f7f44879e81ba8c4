// Reads decimals of more than 38 digits exactly. DuckDB would round them to DOUBLEs, so it scans a copy of the file in
// which they are plain bytes, and SQL formats those as text.
import { createReadStream } from "node:fs";
import { getDigitCounts } from "../../engine/types.ts";
import { assertDefined } from "../../util/errors.ts";
import { withFileReader } from "../../util/file-read.ts";
import { writeChunksToFile } from "../../util/file-write.ts";
import { buildCaseSql, buildLetSql, buildReplaceSql } from "../convert/expressions.ts";
import { listLeafTypes } from "../convert/leaves.ts";
import type { SqlValue } from "../layout.ts";
import { MAX_DECIMAL_PRECISION, rejectFile } from "../limits.ts";

export const MAX_NATIVE_PRECISION = 38;

function getPrecision(type: string): number {
  const { whole = 0, fraction = 0 } = getDigitCounts(type) ?? {};
  return whole + fraction;
}

export const isWideDecimal = (type: string): boolean => getPrecision(type) > MAX_NATIVE_PRECISION;

export const containsWideDecimal = (type: string): boolean => listLeafTypes(type).some(isWideDecimal);

/** The product of a word and a limb is below 2^56 * 10^18, so a HUGEINT holds the sum of 2,000 of them. */
const WORD_HEX_DIGITS = 14;
const LIMB_DIGITS = 18;

/**
 * Builds SQL for the decimal digits of `_hex`, a two's complement integer of `wordCount` words. BIGNUM can add but not
 * multiply, so each word's weight is split into decimal limbs, and the products are shifted as text.
 */
function buildIntegerTextSql(wordCount: number): string {
  const wordRange = 16n ** BigInt(WORD_HEX_DIGITS);
  const limbRange = 10n ** BigInt(LIMB_DIGITS);
  const words = Array.from({ length: wordCount }, (_, index) => {
    const unsigned = `('0x' || substr(_hex, ${(wordCount - 1 - index) * WORD_HEX_DIGITS + 1}, ${WORD_HEX_DIGITS}))::BIGINT`;
    return index < wordCount - 1 ? unsigned : `${unsigned} - if(_hex >= '8', ${wordRange}, 0)`;
  });
  const limbProducts: string[][] = [];
  for (const index of words.keys()) {
    for (let limb = 0, weight = wordRange ** BigInt(index); weight > 0n; limb++, weight /= limbRange)
      limbProducts[limb] = [...(limbProducts[limb] ?? []), `_words[${index + 1}] * ${weight % limbRange}`];
  }
  const terms = limbProducts.map(
    (products, limb) => `((${products.join(" + ")}) || repeat('0', ${limb * LIMB_DIGITS}))::BIGNUM`,
  );
  return buildLetSql(`[${words.join(", ")}]::HUGEINT[]`, "_words", `(${terms.join(" + ")})::VARCHAR`);
}

/** Formats the bytes of a wide decimal as text without trailing zeros. Returns undefined for another type. */
export function formatWideDecimal({ sql, type }: SqlValue): SqlValue | undefined {
  if (!isWideDecimal(type)) return undefined;
  const [precision, scale] = [getPrecision(type), assertDefined(getDigitCounts(type), "digit counts").fraction];
  if (precision > MAX_DECIMAL_PRECISION || scale > precision)
    rejectFile(`it has a ${type}, and the limit is ${MAX_DECIMAL_PRECISION} digits. Export that column as text.`);
  const wordCount = Math.ceil((precision * Math.log2(10) + 1) / (4 * WORD_HEX_DIGITS));
  const width = wordCount * WORD_HEX_DIGITS;
  const signExtended = `right(repeat(if(_stored >= '8', 'F', '0'), ${width}) || _stored, ${width})`;
  const signPadding = `repeat(if(_hex >= '8', 'F', '0'), strlen(_stored))`;
  const integer = buildCaseSql(
    [[`ends_with(${signPadding} || _hex, _stored)`, buildIntegerTextSql(wordCount)]],
    `error('a value has more digits than its type ${type} allows')`,
  );
  const padded = `if(_integer LIKE '-%', '-', '') || repeat('0', ${scale + 1}) || ltrim(_integer, '-')`;
  const wholePart = buildReplaceSql(
    `left(_padded, strlen(_padded) - ${scale})`,
    String.raw`^(-?)0*(\d)`,
    String.raw`\1\2`,
  );
  const text = `${wholePart} || rtrim('.' || rtrim(right(_padded, ${scale}), '0'), '.')`;
  const integerOfBytes = buildLetSql(`hex(${sql})`, "_stored", buildLetSql(signExtended, "_hex", integer));
  const formatted = buildLetSql(buildLetSql(integerOfBytes, "_integer", padded), "_padded", text);
  return { sql: buildCaseSql([[`${sql} IS NOT NULL`, formatted]]), type: "VARCHAR" };
}

/** Thrift compact protocol: the type codes, and the headers of `FileMetaData`'s first two fields. */
const [THRIFT_I32, THRIFT_BINARY] = [5, 8];
const [VERSION_HEADER, SCHEMA_HEADER] = [0x15, 0x19];

const encodeVarint = (value: number): number[] =>
  value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...encodeVarint(value >>> 7)];

/** Encodes the first four fields of a `SchemaElement`: its physical type, length, repetition and name. */
function encodePhysicalElement(element: Readonly<Record<string, number | Uint8Array | undefined>>): Buffer {
  let previousId = 0;
  const bytes = [1, 2, 3, 4].flatMap((id) => {
    const value = element[`field_${id}`];
    if (value === undefined) return [];
    const header = (id - previousId) << 4;
    previousId = id;
    return typeof value === "number"
      ? [header | THRIFT_I32, ...encodeVarint(value * 2)]
      : [header | THRIFT_BINARY, ...encodeVarint(value.length), ...value];
  });
  return Buffer.from([...bytes, 0]);
}

async function removeWideDecimalAnnotations(footer: Buffer): Promise<Buffer> {
  const { deserializeTCompactProtocol, readVarInt } = await import("hyparquet/src/thrift.js");
  const reader = { view: new DataView(new Uint8Array(footer).buffer), offset: 1 };
  readVarInt(reader);
  if (footer[0] !== VERSION_HEADER || footer[reader.offset++] !== SCHEMA_HEADER)
    rejectFile("it has a decimal of more than 38 digits, and a nonstandard footer. Export that column as text.");
  const shortCount = footer.readUInt8(reader.offset++) >> 4;
  const elementCount = shortCount === 15 ? readVarInt(reader) : shortCount;
  const chunks = [footer.subarray(0, reader.offset)];
  for (let index = 0; index < elementCount; index++) {
    const start = reader.offset;
    const element = deserializeTCompactProtocol(reader);
    const isWide = element.field_8 > MAX_NATIVE_PRECISION;
    chunks.push(isWide ? encodePhysicalElement(element) : footer.subarray(start, reader.offset));
  }
  return Buffer.concat([...chunks, footer.subarray(reader.offset)]);
}

/** Copies a Parquet file, declaring its wide decimals as bytes. The pages keep their offsets, as the footer is last. */
export async function writeUnannotatedCopy(sourcePath: string, outputPath: string): Promise<void> {
  const { footer, offset } = withFileReader(sourcePath, (readAt, size) => {
    const length = readAt(size - 8, 4).readUInt32LE();
    return { footer: readAt(size - 8 - length, length), offset: size - 8 - length };
  });
  const newFooter = await removeWideDecimalAnnotations(footer);
  const trailer = Buffer.from("\0\0\0\0PAR1");
  trailer.writeUInt32LE(newFooter.length);
  async function* generateChunks(): AsyncGenerator<Buffer> {
    yield* createReadStream(sourcePath, { end: offset - 1 });
    yield* [newFooter, trailer];
  }
  await writeChunksToFile(outputPath, generateChunks());
}

// Copies an Avro container file without some of its records. The others keep their schema and their encoded bytes.

import { deflateRawSync } from "node:zlib";
import avro from "avsc";
import { readAvroValues } from "../../readers/avro/avro.ts";
import { AVRO_MAGIC, readAvroHeader } from "../../readers/avro/container.ts";

const BLOCK_SIZE = 1 << 16;

const longType = avro.Type.forSchema("long");
const bytesType = avro.Type.forSchema("bytes");
const metadataType = avro.Type.forSchema({ type: "map", values: "bytes" });

/** Yields the bytes of the copy. `dropped` has the numbers of the records to omit. */
export async function* filterAvroRecords(path: string, dropped: ReadonlyMap<number, unknown>): AsyncGenerator<Buffer> {
  const { metadata, sync } = readAvroHeader(path);
  const codec = metadata.get("avro.codec")?.toString() ?? "null";
  // Every Avro reader supports these two codecs.
  const outputCodec = codec === "null" ? codec : "deflate";
  const outputMetadata = { ...Object.fromEntries(metadata), "avro.codec": Buffer.from(outputCodec) };
  yield Buffer.concat([AVRO_MAGIC, metadataType.toBuffer(outputMetadata), sync]);
  const encodeBlock = (records: readonly Buffer[]): Buffer => {
    const data = outputCodec === "null" ? Buffer.concat(records) : deflateRawSync(Buffer.concat(records));
    return Buffer.concat([longType.toBuffer(records.length), bytesType.toBuffer(data), sync]);
  };
  let [records, byteCount]: [Buffer[], number] = [[], 0];
  for await (const { lineNumber: recordNumber, bytes } of readAvroValues(path)) {
    if (dropped.has(recordNumber)) continue;
    records.push(bytes);
    byteCount += bytes.length;
    if (byteCount < BLOCK_SIZE) continue;
    yield encodeBlock(records);
    [records, byteCount] = [[], 0];
  }
  if (records.length > 0) yield encodeBlock(records);
}

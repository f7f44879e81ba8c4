// Writes Avro container files with avsc, which shares no code with the reader.

import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import avro from "avsc";
import snappy from "snappyjs";

const bigintType = avro.types.LongType.__with({
  fromBuffer: (bytes) => bytes.readBigInt64LE(),
  toBuffer: (value) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value) => typeof value === "bigint" || Number.isInteger(value),
  compare: (a, b) => Number(a - b),
});

function compressSnappy(block, callback) {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(block));
  callback(null, Buffer.concat([Buffer.from(snappy.compress(block)), checksum]));
}

/** `fields` maps each name to its Avro type. A long may be a bigint. */
export function createAvroFile(fields, records, { codec = "null", blockSize } = {}) {
  const schema = {
    type: "record",
    name: "Row",
    fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  };
  const typeHook = (definition) => ((definition.type ?? definition) === "long" ? bigintType : undefined);
  const codecs = {
    ...avro.streams.BlockEncoder.getDefaultCodecs(),
    snappy: compressSnappy,
    xz: (block, callback) => callback(null, block),
  };
  const encoder = new avro.streams.BlockEncoder(avro.Type.forSchema(schema, { typeHook }), {
    codec,
    codecs,
    blockSize,
    writeHeader: false,
  });
  // avsc omits logical types from a schema that it has parsed.
  encoder._schema = schema;
  encoder._writeHeader();
  for (const record of records) encoder.write(record);
  return buffer(encoder.end());
}

// Reads Avro's primitive encodings from a buffer, and checks every length against it.

import { rejectFile } from "../limits.ts";

export const rejectCorruptAvro = (cause: string): never =>
  rejectFile(`its Avro data is truncated or corrupt (${cause}). Deliver the file again.`);

/** A long has at most ten groups of seven bits. */
const MAX_LONG_SHIFT = 63n;

export class Cursor {
  readonly buffer: Buffer;
  offset = 0;

  constructor(buffer: Buffer) {
    this.buffer = buffer;
  }

  readFixed(length: number): Buffer {
    if (length < 0 || this.offset + length > this.buffer.length) rejectCorruptAvro("a value exceeds its block");
    this.offset += length;
    return this.buffer.subarray(this.offset - length, this.offset);
  }

  readByte(): number {
    return this.buffer[this.offset++] ?? rejectCorruptAvro("a value exceeds its block");
  }

  /** Reads a variable-length, zigzag-encoded int or long. */
  readLong(): bigint {
    let zigzag = 0n;
    for (let shift = 0n; shift <= MAX_LONG_SHIFT; shift += 7n) {
      const byte = this.readByte();
      zigzag |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return (zigzag >> 1n) ^ -(zigzag & 1n);
    }
    return rejectCorruptAvro("an integer has more than 64 bits");
  }

  /** Reads a count, length or index. */
  readNumber(): number {
    return Number(this.readLong());
  }

  readBytes(): Buffer {
    return this.readFixed(this.readNumber());
  }

  /** Calls `readItem` for each item of an array or map, which is a series of counted blocks. */
  readItems(readItem: () => void): void {
    for (let count = this.readNumber(); count !== 0; count = this.readNumber()) {
      // A negative count is followed by the block's size in bytes.
      if (count < 0) this.readLong();
      for (let index = 0; index < Math.abs(count); index++) readItem();
    }
  }
}

// Encodes and decodes the fields of the messages of protocol 3.0.
import { isUtf8 } from "node:buffer";
import { type SqlError, throwSqlError } from "./errors.ts";

export const TEXT_FORMAT = 0;
export const BINARY_FORMAT = 1;

/** A column of a result. `modifier` is PostgreSQL's `atttypmod`, and `size` its `typlen`. */
export interface Field {
  readonly name: string;
  readonly oid: number;
  readonly size: number;
  readonly modifier: number;
}

export const encodeInt16 = (value: number): Buffer => Buffer.of(value >> 8, value);
export const encodeInt32 = (value: number): Buffer => Buffer.of(value >> 24, value >> 16, value >> 8, value);

/** Encodes a count and then `items`. */
export const encodeList = (items: readonly Uint8Array[]): Buffer =>
  Buffer.concat([encodeInt16(items.length), ...items]);

/** Encodes a length and then the bytes of `value`. */
export const encodeValue = (value: Uint8Array | null): Buffer =>
  value ? Buffer.concat([encodeInt32(value.length), value]) : encodeInt32(-1);

/** Encodes a message. A string in `parts` is terminated by a NUL, so it cannot contain one. */
export function encodeMessage(type: string, ...parts: readonly (string | Uint8Array)[]): Buffer {
  const body = Buffer.concat(
    parts.map((part) => (typeof part === "string" ? Buffer.from(`${part.replaceAll("\0", "\ufffd")}\0`) : part)),
  );
  return Buffer.concat([Buffer.from(type), encodeInt32(body.length + 4), body]);
}

export function encodeError({ code, message }: SqlError, severity: "ERROR" | "FATAL"): Buffer {
  // The JDBC driver prepares a statement again if an error names this routine.
  const routine = message.startsWith("cached plan") ? ["RRevalidateCachedQuery"] : [];
  return encodeMessage("E", `S${severity}`, `V${severity}`, `C${code}`, `M${message}`, ...routine, "");
}

/** Returns the format of item `index`, given a list of no formats, one for all items, or one for each. */
export const getFormat = (formats: readonly number[], index: number): number =>
  formats[formats.length === 1 ? 0 : index] ?? TEXT_FORMAT;

export function encodeRowDescription(fields: readonly Field[], formats: readonly number[]): Buffer {
  const encodeField = ({ name, oid, size, modifier }: Field, index: number): Buffer =>
    Buffer.concat([
      Buffer.from(`${name}\0`),
      // The oid of the source table and the number of its column are reported as unknown.
      Buffer.alloc(6),
      encodeInt32(oid),
      encodeInt16(size),
      encodeInt32(modifier),
      encodeInt16(getFormat(formats, index)),
    ]);
  return encodeMessage("T", encodeList(fields.map(encodeField)));
}

/** Returns the offset after the message that begins at `offset`. */
export const findMessageEnd = (bytes: Buffer, offset: number): number => offset + 1 + bytes.readUInt32BE(offset + 1);

export const decodeUtf8 = (bytes: Buffer): string =>
  isUtf8(bytes)
    ? bytes.toString()
    : throwSqlError("characterNotInRepertoire", 'invalid byte sequence for encoding "UTF8"');

/** Reads the fields of one message's body in order. */
export class FieldReader {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  readBytes(length: number): Buffer {
    if (length < 0 || this.#offset + length > this.#bytes.length)
      throwSqlError("protocolViolation", "a field extends past the end of its message");
    this.#offset += length;
    return this.#bytes.subarray(this.#offset - length, this.#offset);
  }

  readonly readInt16 = (): number => this.readBytes(2).readInt16BE();
  readonly readInt32 = (): number => this.readBytes(4).readInt32BE();

  readString(): string {
    const bytes = this.readBytes(this.#bytes.indexOf(0, this.#offset) - this.#offset);
    this.#offset++;
    return decodeUtf8(bytes);
  }

  readonly readValue = (): Buffer | null => {
    const length = this.readInt32();
    return length === -1 ? null : this.readBytes(length);
  };

  readList<T>(readItem: () => T): T[] {
    return Array.from({ length: this.readBytes(2).readUInt16BE() }, readItem);
  }
}

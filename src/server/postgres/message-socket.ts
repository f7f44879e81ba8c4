// Splits a socket's bytes into messages, and writes with backpressure. pg-gateway's own buffer has no size limit.
import { once } from "node:events";
import type { Socket } from "node:net";
import { type SecureContext, TLSSocket } from "node:tls";
import { formatNumber } from "../../util/format.ts";
import { MAX_MESSAGE_BYTES } from "../limits.ts";
import { createSqlError, type SqlError, throwSqlError } from "./errors.ts";
import { encodeError } from "./messages.ts";

/** Small messages are collected up to this size, so that a short response is one write. */
const WRITE_BUFFER_BYTES = 1 << 16;
/** How long a client may take to receive its last message. */
const CLOSE_TIMEOUT_MS = 1000;

export class MessageSocket {
  readonly #closeController = new AbortController();
  /** Aborted once the connection is closing. */
  readonly closed: AbortSignal = this.#closeController.signal;
  #socket: Socket;
  #input: Buffer[] = [];
  #inputBytes = 0;
  #output: Uint8Array[] = [];
  #outputBytes = 0;
  #wakeReader: (() => void) | undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#listen();
  }

  /**
   * Resolves to the next whole message, or to undefined once the connection is closed. A startup message has no type
   * byte. Throws as soon as a header announces more than `maxBytes`.
   */
  async read(hasType: boolean, maxBytes: number): Promise<Buffer | undefined> {
    const typeBytes = hasType ? 1 : 0;
    const length = (await this.#peek(typeBytes + 4))?.readUInt32BE(typeBytes);
    if (length === undefined) return undefined;
    if (length < 4) throwSqlError("protocolViolation", `invalid message length ${length}`);
    if (length > maxBytes)
      throwSqlError(
        "programLimitExceeded",
        `the message has ${formatNumber(length)} bytes, and the limit is ${formatNumber(maxBytes)}`,
      );
    const bytes = await this.#peek(typeBytes + length);
    if (!bytes) return undefined;
    this.#input[0] = bytes.subarray(typeBytes + length);
    this.#inputBytes -= typeBytes + length;
    return bytes.subarray(0, typeBytes + length);
  }

  /** Queues `bytes` until the next `flush`. */
  send(bytes: Uint8Array): void {
    this.#output.push(bytes);
    this.#outputBytes += bytes.length;
  }

  get isBufferFull(): boolean {
    return this.#outputBytes >= WRITE_BUFFER_BYTES;
  }

  /** Resolves once the operating system has accepted the queued bytes, or the connection is closing. */
  async flush(): Promise<void> {
    if (this.#output.length === 0 || this.closed.aborted) return;
    this.#socket.write(this.#takeOutput());
    // A rejection means that the connection is closing, which the next read reports.
    if (this.#socket.writableNeedDrain) await once(this.#socket, "drain", { signal: this.closed }).catch(() => {});
  }

  /** Starts TLS. Bytes that the client sent before the handshake were not encrypted, so they are an error. */
  startTls(secureContext: SecureContext): void {
    if (this.#inputBytes > 0) throwSqlError("protocolViolation", "received unencrypted data after the SSL request");
    this.#socket = new TLSSocket(this.#socket.removeAllListeners("data"), { isServer: true, secureContext });
    this.#listen();
  }

  /** Closes the connection, after sending the queued messages and `error`. */
  close(error?: SqlError): void {
    if (this.closed.aborted) return;
    if (error) this.send(encodeError(error, "FATAL"));
    // Unread input would make the kernel reset the connection, and the client could lose the error.
    const socket = this.#socket.removeAllListeners("data").resume().end(this.#takeOutput());
    setTimeout(() => socket.destroy(), CLOSE_TIMEOUT_MS).unref();
    this.#closeController.abort(error ?? createSqlError("queryCanceled", "the connection is closed"));
    this.#wakeReader?.();
  }

  #takeOutput(): Uint8Array {
    const [output, [first]] = [this.#output, this.#output];
    [this.#output, this.#outputBytes] = [[], 0];
    return first && output.length === 1 ? first : Buffer.concat(output);
  }

  #listen(): void {
    const socket = this.#socket;
    for (const event of ["error", "end", "close"]) socket.on(event, () => this.close());
    // Reading continues while a statement runs, so that a disconnection stops the statement.
    socket.on("data", (bytes: Buffer) => {
      this.#input.push(bytes);
      this.#inputBytes += bytes.length;
      if (this.#inputBytes > MAX_MESSAGE_BYTES) socket.pause();
      this.#wakeReader?.();
    });
  }

  /** Resolves to a buffer that begins with the next `byteCount` bytes. */
  async #peek(byteCount: number): Promise<Buffer | undefined> {
    while (this.#inputBytes < byteCount && !this.closed.aborted) {
      this.#socket.resume();
      await new Promise<void>((resolve) => {
        this.#wakeReader = resolve;
      });
    }
    if (this.closed.aborted) return undefined;
    if ((this.#input[0]?.length ?? 0) < byteCount) this.#input = [Buffer.concat(this.#input)];
    return this.#input[0];
  }
}

// Takes a connection from its first message to the end of authentication. pg-gateway negotiates TLS and runs SCRAM.
import { createSecureContext, type SecureContext } from "node:tls";
import {
  createScramSha256Data,
  type DuplexStream,
  PostgresConnection,
  type PostgresConnectionOptions,
  type ScramSha256Data,
  type TlsOptions,
  verifyScramSha256Password,
} from "pg-gateway";
import type { Access } from "../access.ts";
import { createSqlError, throwSqlError, toSqlError } from "./errors.ts";
import type { MessageSocket } from "./message-socket.ts";
import { FieldReader } from "./messages.ts";

/** The values that the second field of a first message may have. */
const REQUEST_CODES = { startup: 196_608, cancel: 80_877_102, ssl: 80_877_103, gssEncryption: 80_877_104 };
/** PostgreSQL's limit for a startup message. */
const MAX_HANDSHAKE_BYTES = 10_000;

export interface Credentials {
  readonly scram: ScramSha256Data | undefined;
  readonly secureContext: SecureContext | undefined;
}

export const createCredentials = async ({ password, tls }: Access): Promise<Credentials> => ({
  // Clients normalize the password with SASLprep.
  scram: password === undefined ? undefined : await createScramSha256Data(password.normalize("NFKC")),
  secureContext: tls && createSecureContext(tls),
});

export interface HandshakeHooks {
  /** Called with the 8 bytes of a cancel request's key. */
  readonly cancel: (key: Buffer) => void;
  /** Called before authentication. It may throw to refuse the client. */
  readonly checkClient: () => void;
}

export type StartupParameters = Readonly<Record<string, string | undefined>>;

function createAuthOptions(socket: MessageSocket, { scram }: Credentials): PostgresConnectionOptions["auth"] {
  if (!scram) return { method: "trust" };
  return {
    method: "scram-sha-256",
    getScramSha256Data: () => scram,
    async validateCredentials({ username, ...proof }) {
      const isValid = await verifyScramSha256Password({ ...proof, storedKey: scram.storedKey });
      // pg-gateway would report the SQLSTATE 28000, for which clients do not ask for another password.
      if (!isValid)
        socket.close(createSqlError("invalidPassword", `password authentication failed for user "${username}"`));
      return isValid;
    },
  };
}

/** Resolves to the client's startup parameters once it is authenticated, or to undefined if the connection closes. */
export function runHandshake(
  socket: MessageSocket,
  credentials: Credentials,
  { cancel, checkClient }: HandshakeHooks,
): Promise<StartupParameters | undefined> {
  const { secureContext } = credentials;
  let hasStarted = false;

  /** Returns the next message for pg-gateway, after answering the requests that it does not know. */
  async function readMessage(): Promise<Buffer | undefined> {
    const message = await socket.read(hasStarted, MAX_HANDSHAKE_BYTES);
    if (message && hasStarted && message.toString("latin1", 0, 1) !== "p")
      throwSqlError("protocolViolation", "expected a password message");
    if (!message || hasStarted) return message;
    const reader = new FieldReader(message.subarray(4));
    const code = reader.readInt32();
    if (code === REQUEST_CODES.ssl && message.length === 8) return message;
    if (code === REQUEST_CODES.cancel) return void cancel(reader.readBytes(8));
    if (code === REQUEST_CODES.gssEncryption) {
      socket.send(Buffer.from("N"));
      return socket.flush().then(readMessage);
    }
    if (code !== REQUEST_CODES.startup)
      throwSqlError(
        "featureNotSupported",
        `unsupported protocol ${code >> 16}.${code & 0xffff}: the server speaks 3.0`,
      );
    // Checks that the parameters are terminated, because pg-gateway does not.
    while (reader.readString()) reader.readString();
    checkClient();
    hasStarted = true;
    return message;
  }

  const createDuplex = (): DuplexStream<Uint8Array> => ({
    readable: new ReadableStream(
      {
        async pull(controller) {
          const message = await readMessage().catch((error) => socket.close(toSqlError(error)));
          // pg-gateway needs a message to start at offset 0 of its own ArrayBuffer.
          if (message) return controller.enqueue(new Uint8Array(message));
          socket.close();
          controller.close();
        },
      },
      { highWaterMark: 0 },
    ),
    writable: new WritableStream({
      write(bytes) {
        socket.send(bytes);
        return socket.flush();
      },
      close: () => socket.close(),
      abort: () => socket.close(),
    }),
  });

  return new Promise((resolve) => {
    socket.closed.addEventListener("abort", () => resolve(undefined));
    const options: PostgresConnectionOptions = {
      auth: createAuthOptions(socket, credentials),
      // Its presence makes TLS mandatory. `upgradeTls` uses the prepared context instead of its value.
      tls: secureContext && ({} as TlsOptions),
      async onAuthenticated({ clientParams }) {
        await gateway.detach();
        resolve(clientParams);
      },
    };
    const gateway: PostgresConnection = new PostgresConnection(createDuplex(), options, {
      async upgradeTls() {
        if (secureContext) socket.startTls(secureContext);
        return { duplex: createDuplex(), tlsInfo: {} };
      },
    });
  });
}

// Accepts PostgreSQL clients.
import { randomBytes } from "node:crypto";
import { createServer, type Socket } from "node:net";
import { isOwnUserSocket, listen, OTHER_USER_MESSAGE } from "../access.ts";
import type { Listener, ServerContext } from "../context.ts";
import { EXTRA_SOCKET_COUNT, LOGIN_TIMEOUT_MS } from "../limits.ts";
import { Connection } from "./connection.ts";
import { createSqlError, throwSqlError, toSqlError } from "./errors.ts";
import { createCredentials, runHandshake } from "./handshake.ts";
import { MessageSocket } from "./message-socket.ts";
import { QueryRunner } from "./query-runner.ts";
import { MAIN_DATABASE } from "./transaction.ts";

export async function listenPostgres(context: ServerContext, port: number): Promise<Listener> {
  const { access, limits } = context;
  const credentials = await createCredentials(access);
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 });
  server.maxConnections = limits.maxConnections + EXTRA_SOCKET_COUNT;
  const boundPort = await listen(server, access.address, port, "--pg-port");
  const runner = new QueryRunner(context);
  const clients = new Map<MessageSocket, Promise<void>>();
  const connectionsByKey = new Map<string, Connection>();

  async function serveClient(socket: MessageSocket, tcpSocket: Socket): Promise<void> {
    const loginTimer = setTimeout(() => socket.close(), LOGIN_TIMEOUT_MS);
    const parameters = await runHandshake(socket, credentials, {
      cancel: (key) => connectionsByKey.get(key.toString("hex"))?.cancel(),
      checkClient() {
        if (access.password === undefined && !isOwnUserSocket(tcpSocket))
          throwSqlError("invalidAuthorizationSpecification", OTHER_USER_MESSAGE);
      },
    });
    clearTimeout(loginTimer);
    if (!parameters) return;
    if (connectionsByKey.size >= limits.maxConnections)
      throwSqlError("tooManyConnections", `too many clients: --max-connections is ${limits.maxConnections}`);
    const cancelKey = randomBytes(8);
    // The first four bytes are a process id, which clients read as a positive integer.
    cancelKey[0] = 1;
    const connection = new Connection(socket, context, runner, parameters);
    connectionsByKey.set(cancelKey.toString("hex"), connection);
    await connection.serve(cancelKey).finally(() => connectionsByKey.delete(cancelKey.toString("hex")));
  }

  server.on("connection", (tcpSocket) => {
    const socket = new MessageSocket(tcpSocket);
    const served = serveClient(socket, tcpSocket).then(
      () => socket.close(),
      (error) => socket.close(toSqlError(error)),
    );
    clients.set(
      socket,
      served.then(() => void clients.delete(socket)),
    );
  });
  // A failed accept, for lack of file descriptors for example, affects only that client.
  server.on("error", (error) => console.error(`Cannot accept a connection: ${error.message}`));
  return {
    url: `postgresql://fde@${access.urlHost}:${boundPort}/${MAIN_DATABASE}`,
    async close() {
      server.close();
      for (const socket of clients.keys()) socket.close(createSqlError("adminShutdown", "the server is shutting down"));
      runner.close();
      await Promise.all(clients.values());
    },
  };
}

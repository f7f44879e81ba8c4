// Accepts Iceberg REST catalog clients.
import { createServer as createHttpServer, type ServerResponse } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { Socket } from "node:net";
import { listen } from "../access.ts";
import type { Listener, ServerContext } from "../context.ts";
import { EXTRA_SOCKET_COUNT, LOGIN_TIMEOUT_MS, toTimerDelay } from "../limits.ts";
import { RequestHandler } from "./request-handler.ts";
import { type CatalogResponse, createErrorResponse } from "./responses.ts";
import { findUnpublishedReason } from "./tables.ts";

const HTTP_OPTIONS = {
  maxHeaderSize: 16 << 10,
  headersTimeout: LOGIN_TIMEOUT_MS,
  requestTimeout: LOGIN_TIMEOUT_MS,
  keepAliveTimeout: 5000,
  connectionsCheckingInterval: 1000,
};

function sendResponse(response: ServerResponse, { status, body }: CatalogResponse): void {
  response.writeHead(status, {
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    ...(body !== undefined && { "content-type": "application/json", "content-length": Buffer.byteLength(body) }),
    ...(status === 401 && { "www-authenticate": 'Bearer realm="fde"' }),
    // A refused client must not keep a connection by repeating its request.
    ...([401, 403, 413, 503].includes(status) && { connection: "close" }),
  });
  response.end(body);
}

export async function listenIceberg(context: ServerContext, port: number): Promise<Listener> {
  const { access, limits } = context;
  const warning = await findUnpublishedReason(context);
  const handler = new RequestHandler(context);
  const server = access.tls
    ? createHttpsServer({ ...HTTP_OPTIONS, ...access.tls, handshakeTimeout: LOGIN_TIMEOUT_MS })
    : createHttpServer(HTTP_OPTIONS);
  server.maxConnections = limits.maxConnections + EXTRA_SOCKET_COUNT;
  // `closeAllConnections` would omit the sockets that are in a TLS handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  server.on("request", async (request, response) => {
    const catalogResponse = await handler.handle(request).catch(createErrorResponse);
    sendResponse(response.setTimeout(toTimerDelay(limits.idleSeconds)), catalogResponse);
  });
  const boundPort = await listen(server, access.address, port, "--iceberg-port");
  server.on("error", (error) => console.error(`Cannot accept a connection: ${error.message}`));
  return {
    url: `${access.tls ? "https" : "http"}://${access.urlHost}:${boundPort}`,
    warning,
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

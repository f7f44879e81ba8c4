// Applies the server's access rules and limits to each request of the Iceberg REST catalog.
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { isOwnUserSocket, OTHER_USER_MESSAGE } from "../access.ts";
import type { ServerContext } from "../context.ts";
import { isAllowedHost } from "../host-header.ts";
import { MAX_MESSAGE_BYTES, toTimerDelay } from "../limits.ts";
import { isLoopback } from "../socket-owner.ts";
import { Authenticator } from "./authenticator.ts";
import { CatalogError, type CatalogResponse, throwCatalogError } from "./responses.ts";
import { routeRequest } from "./routes.ts";

const TOKEN_PATH = "/v1/oauth/tokens";

async function readForm(request: IncomingMessage): Promise<URLSearchParams> {
  if (!(Number(request.headers["content-length"]) <= MAX_MESSAGE_BYTES))
    throwCatalogError("RequestTooLargeException", "Send a body of at most 1 MiB, with a Content-Length header.");
  return new URLSearchParams(await text(request));
}

export class RequestHandler {
  readonly #context: ServerContext;
  readonly #authenticator: Authenticator;
  /** The open connections that have sent an authorized request. */
  readonly #admittedSockets = new Set<Socket>();
  #runningRequestCount = 0;

  constructor(context: ServerContext) {
    this.#context = context;
    this.#authenticator = new Authenticator(context.access.password);
  }

  async handle(request: IncomingMessage): Promise<CatalogResponse> {
    const { method = "", url = "", headers, socket } = request;
    this.#checkClient(request);
    if (method === "POST" && url === TOKEN_PATH)
      return this.#authenticator.issueToken(await readForm(request), headers.authorization);
    this.#authenticator.checkBearerToken(headers.authorization);
    this.#admitSocket(socket);
    return this.#runWithLimits(() => routeRequest(this.#context, method, url));
  }

  #checkClient({ headers: { host = "", origin }, socket }: IncomingMessage): void {
    const { address, urlHost, password } = this.#context.access;
    // Any other address has TLS and a password, which a page that rebinds its DNS name lacks.
    if (isLoopback(address) && !isAllowedHost({ host: urlHost, isLocal: true }, host))
      throwCatalogError(
        "ForbiddenException",
        `fde serve does not accept the host name "${host}". Use the address that it printed, or pass this name to --host.`,
      );
    if (origin !== undefined)
      throwCatalogError(
        "ForbiddenException",
        "fde serve refuses requests from web pages, which have an Origin header.",
      );
    if (password === undefined && !this.#admittedSockets.has(socket) && !isOwnUserSocket(socket))
      throwCatalogError("ForbiddenException", OTHER_USER_MESSAGE);
  }

  #admitSocket(socket: Socket): void {
    if (this.#admittedSockets.has(socket) || socket.destroyed) return;
    this.#checkCapacity(this.#admittedSockets.size, "clients");
    this.#admittedSockets.add(socket.once("close", () => this.#admittedSockets.delete(socket)));
  }

  #checkCapacity(count: number, noun: string): void {
    const { maxConnections } = this.#context.limits;
    if (count >= maxConnections)
      throwCatalogError("ServiceUnavailableException", `Too many ${noun}: --max-connections is ${maxConnections}.`);
  }

  /** Counts requests as well as connections, because a client can pipeline them, or disconnect while one runs. */
  #runWithLimits(respond: () => Promise<CatalogResponse>): Promise<CatalogResponse> {
    const { querySeconds } = this.#context.limits;
    this.#checkCapacity(this.#runningRequestCount, "requests at once");
    this.#runningRequestCount++;
    return new Promise((resolve, reject) => {
      const message = `The lake did not respond in time: --query-seconds is ${querySeconds}.`;
      const rejectWithTimeout = (): void => reject(new CatalogError("ServiceUnavailableException", message));
      const timer = setTimeout(rejectWithTimeout, toTimerDelay(querySeconds)).unref();
      respond()
        .finally(() => {
          clearTimeout(timer);
          this.#runningRequestCount--;
        })
        .then(resolve, reject);
    });
  }
}

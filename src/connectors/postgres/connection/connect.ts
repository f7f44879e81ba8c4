// Opens a connection as libpq does: it tries each host in order, and each with and without TLS as `sslmode` allows.

import pg, { type Client, type ClientConfig } from "pg";
import { deduplicate } from "../../../util/collections.ts";
import { getErrorMessage, hasCode } from "../../../util/errors.ts";
import {
  DEFAULT_SOCKET_DIRECTORIES,
  getDatabaseName,
  getUserName,
  listServerAddresses,
  type ServerAddress,
} from "./parameters.ts";
import { buildTlsOptions, listTlsAttempts } from "./tls.ts";
import type { ConnectionParameters } from "./url.ts";
import { readStoredPassword } from "./user-files.ts";

const DEFAULT_CONNECT_TIMEOUT_SECONDS = 15;
const CANNOT_CONNECT_NOW_SQLSTATE = "57P03";
const NO_TLS_MESSAGE = "The server does not support SSL connections";
const NO_CHANNEL_BINDING_MESSAGE = "channel_binding=require is set, but the server does not use SCRAM-SHA-256-PLUS";

const SESSION_ATTRIBUTE_CONDITIONS: Readonly<Record<string, string>> = {
  "read-write": "pg_catalog.current_setting('transaction_read_only') = 'off'",
  "read-only": "pg_catalog.current_setting('transaction_read_only') = 'on'",
  primary: "NOT pg_catalog.pg_is_in_recovery()",
  standby: "pg_catalog.pg_is_in_recovery()",
};

/** The failure of one server. Unless `isFinal`, the next server is tried. */
interface ServerFailure {
  readonly reason: string;
  readonly isFinal: boolean;
}

/** Returns 0 for no timeout. libpq's minimum is 2 seconds. */
function getConnectTimeoutMs({ connect_timeout: timeout }: ConnectionParameters): number {
  const seconds = Number(timeout ?? DEFAULT_CONNECT_TIMEOUT_SECONDS);
  return seconds > 0 ? Math.max(2, seconds) * 1_000 : 0;
}

function findPassword(parameters: ConnectionParameters, { host, port }: ServerAddress): string {
  const hostField = DEFAULT_SOCKET_DIRECTORIES.includes(host) ? "localhost" : host;
  const fieldValues = [hostField, String(port), getDatabaseName(parameters), getUserName(parameters)];
  const password = parameters.password || readStoredPassword(parameters.passfile, fieldValues);
  if (!password) throw new Error("the server requires a password. Put it in the url, PGPASSWORD or ~/.pgpass");
  return password;
}

/** Sets every option that the driver would otherwise read from the environment by its own rules. */
const buildClientConfig = (parameters: ConnectionParameters, server: ServerAddress, usesTls: boolean) =>
  ({
    host: server.address,
    port: server.port,
    user: getUserName(parameters),
    database: getDatabaseName(parameters),
    options: parameters.options === "" ? " " : parameters.options,
    application_name: parameters.application_name || parameters.fallback_application_name || "fde",
    ssl: usesTls && buildTlsOptions(parameters, server),
    sslnegotiation: (usesTls && parameters.sslnegotiation) || "postgres",
    enableChannelBinding: usesTls && parameters.channel_binding !== "disable",
    connectionTimeoutMillis: getConnectTimeoutMs(parameters),
    keepAlive: Number(parameters.keepalives ?? 1) !== 0,
    keepAliveInitialDelayMillis: Number(parameters.keepalives_idle ?? 0) * 1_000,
  }) as ClientConfig;

/** Makes one connection attempt. */
async function openClient(
  parameters: ConnectionParameters,
  server: ServerAddress,
  usesTls: boolean,
  signal: AbortSignal | undefined,
): Promise<Client> {
  signal?.throwIfAborted();
  const requiresBinding = parameters.channel_binding === "require";
  let [offersBinding, hasCompletedScram] = [false, false];
  const password = (): string => {
    if (requiresBinding && !offersBinding) throw new Error(NO_CHANNEL_BINDING_MESSAGE);
    return findPassword(parameters, server);
  };
  // The statement in progress gets a connection's error too.
  const client = new pg.Client({ ...buildClientConfig(parameters, server, usesTls), password }).on("error", () => {});
  client.connection
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
      offersBinding = usesTls && mechanisms.includes("SCRAM-SHA-256-PLUS");
    })
    .on("authenticationSASLFinal", () => (hasCompletedScram = true));
  const destroyConnection = (): void => void client.connection.stream.destroy();
  signal?.addEventListener("abort", destroyConnection);
  try {
    await client.connect();
    if (requiresBinding && !hasCompletedScram) throw new Error(NO_CHANNEL_BINDING_MESSAGE);
    return client;
  } catch (error) {
    destroyConnection();
    throw error;
  } finally {
    signal?.removeEventListener("abort", destroyConnection);
  }
}

const isServerUnavailable = (error: unknown): boolean =>
  hasCode(error, CANNOT_CONNECT_NOW_SQLSTATE) ||
  getErrorMessage(error) === "timeout expired" ||
  ["connect", "getaddrinfo"].includes((error as NodeJS.ErrnoException).syscall ?? "");

/** Connects to one server, falling back from or to TLS if `sslmode` allows. */
async function connectToServer(
  parameters: ConnectionParameters,
  server: ServerAddress,
  signal: AbortSignal | undefined,
): Promise<Client | ServerFailure> {
  const tlsAttempts = listTlsAttempts(parameters, server);
  const messages: string[] = [];
  const formatReason = (): string => deduplicate(messages).join("; ");
  for (const usesTls of tlsAttempts) {
    try {
      return await openClient(parameters, server, usesTls, signal);
    } catch (thrown) {
      // Node reports a host with several addresses as a list of errors, with no message of its own.
      const error = thrown instanceof AggregateError ? thrown.errors[0] : thrown;
      const message = getErrorMessage(error).replace(/\n.*/s, "");
      if (message !== NO_TLS_MESSAGE || tlsAttempts.length === 1) messages.push(message);
      if (isServerUnavailable(error)) return { reason: formatReason(), isFinal: false };
    }
  }
  return { reason: formatReason(), isFinal: true };
}

/** Returns `client` if its session has `attribute`, a value of `target_session_attrs`. Otherwise closes it. */
async function checkSessionAttribute(client: Client, attribute: string): Promise<Client | ServerFailure> {
  const condition = SESSION_ATTRIBUTE_CONDITIONS[attribute];
  if (!condition) return client;
  const reason = await client
    .query(`SELECT WHERE ${condition}`)
    .then(({ rowCount }) => (rowCount ? undefined : `the server does not match target_session_attrs=${attribute}`))
    .catch(getErrorMessage);
  if (reason === undefined) return client;
  await client.end();
  return { reason, isFinal: false };
}

/** Returns a connection to the first suitable server, or throws an error with the reason for each one tried. */
export async function connect(parameters: ConnectionParameters, signal: AbortSignal | undefined): Promise<Client> {
  const servers = listServerAddresses(parameters);
  const { target_session_attrs: target = "any" } = parameters;
  const attributes = target === "prefer-standby" ? ["standby", "any"] : [target];
  const candidates = attributes.flatMap((attribute) => servers.map((server) => ({ server, attribute })));
  const reasons = new Map<ServerAddress, string>();
  for (const { server, attribute } of candidates) {
    const connection = await connectToServer(parameters, server, signal);
    const result = connection instanceof pg.Client ? await checkSessionAttribute(connection, attribute) : connection;
    if (result instanceof pg.Client) return result;
    reasons.set(server, servers.length > 1 ? `${server.host} port ${server.port}: ${result.reason}` : result.reason);
    if (result.isFinal) break;
  }
  throw new Error([...reasons.values()].join("; "));
}

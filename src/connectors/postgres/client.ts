// Runs work on a PostgreSQL connection. Error messages are one line, and never contain the password.
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "pg";
import { quoteIdentifier } from "../../sql/quote.ts";
import { computeBackoffMs } from "../../util/backoff.ts";
import { FdeError, getErrorMessage, hasCode, hasErrorKind } from "../../util/errors.ts";
import { getDatabaseName, resolveParameters } from "./connection/parameters.ts";
import { type ConnectionParameters, parseUrl } from "./connection/url.ts";

const MAX_TRANSACTION_ATTEMPTS = 8;
const INITIAL_BACKOFF_MS = 100;

/** SQLSTATEs for a serialization failure and a deadlock. The server has rolled the transaction back. */
const CONFLICT_SQLSTATES = ["40001", "40P01"];
/** SQLSTATEs for a lost connection, insufficient resources, and a server that is stopping or starting. */
const TRANSIENT_SQLSTATES = /^(08|53|57P0[1-3])/;
/** Matches the query of a URL that has a path. */
const QUERY_PATTERN = /(?<=^\w+:\/\/[^/]*\/[^?]*)\?.*/s;

/** Quotes each part of a name such as `orders`, `sales.orders` or `"my.schema".orders`, preserving its case. */
export const quoteQualifiedName = (name: string): string =>
  (name.match(/"(?:[^"]|"")+"|[^.]+/g) ?? [])
    .map((part) => (/^"(?:[^"]|"")+"$/.test(part) ? part : quoteIdentifier(part)))
    .join(".");

/** Returns the settings that select the database but are not in the host, port or path of `url`. */
function formatImplicitLocation(url: string): string {
  try {
    const [explicit, parameters] = [parseUrl(url), resolveParameters(url)];
    const resolved: ConnectionParameters = { ...parameters, dbname: getDatabaseName(parameters) };
    const pathDatabase = parseUrl(url.replace(/\?[^@]*$/, "")).dbname;
    const defaults = { host: explicit.host, hostaddr: undefined, port: explicit.port ?? "5432", dbname: pathDatabase };
    return Object.entries(defaults)
      .filter(([keyword, value]) => resolved[keyword] && resolved[keyword] !== value)
      .map(([keyword]) => ` ${keyword}=${resolved[keyword]}`)
      .join("");
  } catch (error) {
    // An invalid URL is reported on connecting.
    if (hasErrorKind(error, "data")) return "";
    throw error;
  }
}

/** Returns the host, port and database that `url` selects, without credentials or other parameters. */
export function getDatabaseIdentity(url: unknown): string {
  // An `@` in the query does not end the credentials.
  const text = String(url).replace(QUERY_PATTERN, (query) => query.replaceAll("@", "%40"));
  return text.replace(/^.*@|^\w+:\/\/|[?&](?!host=|port=)[^&]*/g, "") + formatImplicitLocation(text);
}

function formatCause(error: unknown): string {
  const [firstLine = ""] = getErrorMessage(error).split("\n");
  return firstLine.replace(/\w+:\/\/\S*@/g, "").replace(/\.$/, "");
}

const isTransactionConflict = (error: unknown): boolean =>
  hasCode(error, ...CONFLICT_SQLSTATES) || (error instanceof Error && isTransactionConflict(error.cause));

/** Calls `work` with a new connection, and closes it afterwards. */
async function withConnection<T>(
  url: unknown,
  signal: AbortSignal | undefined,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const { connect } = await import("./connection/connect.ts");
  let client: Client | undefined;
  let isLost = false;
  const destroyConnection = (): void => void client?.connection.stream.destroy();
  signal?.addEventListener("abort", destroyConnection);
  try {
    client = (await connect(resolveParameters(url), signal)).on("error", () => (isLost = true));
    signal?.throwIfAborted();
    return await work(client);
  } catch (error) {
    signal?.throwIfAborted();
    const isConflict = isTransactionConflict(error);
    const isPassing =
      !client || isLost || isConflict || TRANSIENT_SQLSTATES.test((error as { code?: string }).code ?? "");
    destroyConnection();
    // A full local disk is not an error of the source.
    if (hasCode(error, "ENOSPC", "EDQUOT") || hasErrorKind(error, "system", "usage")) throw error;
    if (hasErrorKind(error, "data") && !isConflict) throw new FdeError("data", `${formatCause(error)}.`);
    const summary = client ? "the database request failed" : "cannot connect to the database";
    throw new FdeError("data", `${summary}: ${formatCause(error)}.`, {
      isPassing,
      ...(isConflict && { cause: error }),
    });
  } finally {
    signal?.removeEventListener("abort", destroyConnection);
    await client?.end();
  }
}

/**
 * Calls `work`, which must run one transaction, with a connection. After a serialization failure or a deadlock it calls
 * `work` again with a new connection. Database and network errors become `data` errors.
 */
export async function withPostgres<T>(
  url: unknown,
  signal: AbortSignal | undefined,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await withConnection(url, signal, work);
    } catch (error) {
      if (attempt === MAX_TRANSACTION_ATTEMPTS || !isTransactionConflict(error)) throw error;
    }
    await sleep(computeBackoffMs(attempt, INITIAL_BACKOFF_MS), undefined, { signal }).catch(() =>
      signal?.throwIfAborted(),
    );
  }
}

// Temporal's address and credentials. This module does not load the SDK.

import { readFileSync } from "node:fs";
import { type TemporalOption, type TemporalSettings, temporalObjectSchema } from "../definition/temporal.ts";
import { isSharedLocation, STORE_URL_TEMPLATES } from "../storage/registry.ts";
import type { Store } from "../storage/store.ts";
import { FdeError, getErrorMessage, hasCode, throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";

export type Settings = TemporalSettings & { readonly namespace: string; readonly taskQueue: string };

/** Merges the `configured` settings with the call's `override`, which takes precedence, and validates the result. */
export function resolveSettings(
  configured: TemporalOption | undefined,
  override: TemporalOption | undefined,
): Settings {
  const entries = [configured, override]
    .flatMap((option) => Object.entries(typeof option === "string" ? { address: option } : option || {}))
    .filter(([, value]) => value !== undefined);
  const [merged, knownNames] = [Object.fromEntries(entries), Object.keys(temporalObjectSchema.shape)];
  const unknownName = Object.keys(merged).find((name) => !knownNames.includes(name));
  if (unknownName) throwUsageError(`temporal has no option "${unknownName}". ${suggestName(unknownName, knownNames)}`);
  if (!("address" in merged))
    throwUsageError("Temporal's address is not set. Pass --temporal HOST:PORT, or set temporal in the config.");
  const { data, error } = temporalObjectSchema.safeParse(merged);
  if (!data)
    throwUsageError(error.issues.map(({ path, message }) => `temporal.${path.join(".")}: ${message}.`).join("\n"));
  return { namespace: process.env.TEMPORAL_NAMESPACE || "default", taskQueue: "fde", ...data };
}

/**
 * Returns the worker response timeout. The default is 10 s for the initial response and 30 s afterwards, because no
 * response at the start is more likely a configuration error than a restart.
 */
export const getWorkerTimeoutMs = ({ patience: timeoutSeconds }: Settings, phase: "initial" | "subsequent"): number =>
  1000 * (timeoutSeconds ?? (phase === "initial" ? 10 : 30));

export function requireSharedStore({ url }: Store): void {
  if (isSharedLocation(url)) return;
  throwUsageError(
    `Temporal workers share a lake through S3, but this one is the local directory ${url}. Pass --lake ${STORE_URL_TEMPLATES}, or build on this machine with --no-temporal.`,
  );
}

/** Reads a PEM from the same environment variables as the Temporal CLI. */
function readPem(name: string): Buffer | undefined {
  const [data, path] = [process.env[`TEMPORAL_TLS_${name}_DATA`], process.env[`TEMPORAL_TLS_${name}_PATH`]];
  try {
    return data ? Buffer.from(data) : path ? readFileSync(path) : undefined;
  } catch {
    // The system's message would repeat the value, which may be a key that was put there by mistake.
    return throwUsageError(`TEMPORAL_TLS_${name}_PATH must name a readable file. Put the PEM itself in ..._DATA.`);
  }
}

/**
 * Returns options for both of the SDK's connection classes. They hold secrets, so they are built only when connecting.
 */
export function buildConnectionOptions({ address, tls }: Settings) {
  const { TEMPORAL_API_KEY, TEMPORAL_TLS, TEMPORAL_TLS_SERVER_NAME } = process.env;
  const apiKey = TEMPORAL_API_KEY?.trim() || undefined;
  // gRPC would also reject such a header, but its message would include the key.
  if (apiKey && /[^ -~]/.test(apiKey)) throwUsageError("TEMPORAL_API_KEY must be one line of ASCII.");
  const [crt, key, serverRootCACertificate] = ["CLIENT_CERT", "CLIENT_KEY", "SERVER_CA_CERT"].map(readPem);
  if (!crt !== !key) throwUsageError("Give both TEMPORAL_TLS_CLIENT_CERT_* and TEMPORAL_TLS_CLIENT_KEY_*, or neither.");
  const serverNameOverride = TEMPORAL_TLS_SERVER_NAME || undefined;
  const isTlsImplied = Boolean(apiKey || crt || serverRootCACertificate || serverNameOverride);
  const isSecure = tls ?? (isTlsImplied || /^(true|1)$/i.test(TEMPORAL_TLS ?? ""));
  const clientCertPair = crt && key && { crt, key };
  return { address, apiKey, tls: isSecure && { clientCertPair, serverRootCACertificate, serverNameOverride } };
}

export function createUnreachableError({ address }: Settings, cause: unknown): FdeError {
  const fix = "Check the address, that the server is up, and whether it needs TLS or TEMPORAL_API_KEY.";
  return new FdeError(
    "system",
    `Cannot use Temporal at ${address}: ${getErrorMessage(cause).replace(/[. ]*(Resolution note: *)?$/, "")}. ${fix}`,
  );
}

/**
 * Awaits the import of a module that needs the optional SDK. If that is missing, the error lists `packages` to install.
 */
export const withSdk = <T>(modulePromise: Promise<T>, packages: readonly string[]): Promise<T> =>
  modulePromise.catch((error) => {
    if (!hasCode(error, "ERR_MODULE_NOT_FOUND") || !getErrorMessage(error).includes("'@temporalio/")) throw error;
    const names = packages.map((name) => `@temporalio/${name}`).join(" ");
    return throwUsageError(`Temporal's SDK is not installed. Where fde is installed, run: npm install ${names}`);
  });

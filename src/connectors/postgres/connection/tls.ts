// Translates libpq's TLS parameters to Node's options.

import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { type ConnectionOptions, checkServerIdentity, type PeerCertificate, type SecureVersion } from "node:tls";
import type { ServerAddress } from "./parameters.ts";
import { type ConnectionParameters, throwUrlError } from "./url.ts";

/** The value of `sslrootcert` that selects the public certificate authorities. */
const SYSTEM_ROOTS = "system";

/** For each `sslmode`, whether each successive connection attempt uses TLS. */
const TLS_ATTEMPTS: Readonly<Record<string, readonly boolean[]>> = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
};

const getSslMode = ({ sslmode, sslrootcert }: ConnectionParameters): string =>
  sslmode ?? (sslrootcert === SYSTEM_ROOTS ? "verify-full" : "prefer");

/** Returns whether each successive attempt to connect to `server` uses TLS. A Unix socket never does. */
export function listTlsAttempts(parameters: ConnectionParameters, server: ServerAddress): readonly boolean[] {
  const sslMode = getSslMode(parameters);
  if (parameters.sslrootcert === SYSTEM_ROOTS && sslMode !== "verify-full")
    throwUrlError(`has sslrootcert=system with sslmode=${sslMode}, expected sslmode=verify-full.`);
  if (parameters.sslnegotiation === "direct" && sslMode in TLS_ATTEMPTS)
    throwUrlError(`has sslnegotiation=direct with sslmode=${sslMode}, expected require, verify-ca or verify-full.`);
  return server.address.startsWith("/") ? [false] : (TLS_ATTEMPTS[sslMode] ?? [true]);
}

const resolveFilePath = (path: string | undefined, defaultName: string): string =>
  path || join(homedir(), ".postgresql", defaultName);

const readIfExists = (path: string): Buffer | undefined => (existsSync(path) ? readFileSync(path) : undefined);

/** Unlike Node, libpq also matches an IP address against DNS names, and against the common name if no IP is listed. */
function checkHostName(host: string, certificate: PeerCertificate): Error | undefined {
  const altNames = certificate.subjectaltname?.split(", ") ?? [];
  const matchesCommonName =
    certificate.subject?.CN === host && !altNames.some((name) => name.startsWith("IP Address:"));
  if (isIP(host) && (matchesCommonName || altNames.includes(`DNS:${host}`))) return undefined;
  return checkServerIdentity(host, certificate);
}

/** As in libpq, a root certificate file turns on verification of the certificate chain in every mode. */
function buildVerificationOptions(parameters: ConnectionParameters, host: string): ConnectionOptions {
  const { sslrootcert, sslcrl } = parameters;
  const [sslMode, rootPath] = [getSslMode(parameters), resolveFilePath(sslrootcert, "root.crt")];
  const ca = sslrootcert === SYSTEM_ROOTS ? undefined : readIfExists(rootPath);
  const usesSystemRoots = sslMode === "verify-full" && (!sslrootcert || sslrootcert === SYSTEM_ROOTS);
  if (!ca && !usesSystemRoots) {
    if (!sslMode.startsWith("verify-")) return { rejectUnauthorized: false };
    throw new Error(
      `sslmode=${sslMode} needs the root certificate file ${rootPath}, which does not exist. Set sslrootcert`,
    );
  }
  return {
    rejectUnauthorized: true,
    ca,
    crl: readIfExists(resolveFilePath(sslcrl, "root.crl")),
    checkServerIdentity: (_, certificate) => (sslMode === "verify-full" ? checkHostName(host, certificate) : undefined),
  };
}

export function buildTlsOptions(parameters: ConnectionParameters, { host }: ServerAddress): ConnectionOptions {
  const cert = readIfExists(resolveFilePath(parameters.sslcert, "postgresql.crt"));
  return {
    ...buildVerificationOptions(parameters, host),
    cert,
    key: cert && readFileSync(resolveFilePath(parameters.sslkey, "postgresql.key")),
    passphrase: parameters.sslpassword,
    servername: isIP(host) ? undefined : host,
    minVersion: parameters.ssl_min_protocol_version as SecureVersion | undefined,
    maxVersion: parameters.ssl_max_protocol_version as SecureVersion | undefined,
  };
}

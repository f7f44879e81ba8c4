// Decides who may connect to `fde serve`. The rule is the same for every protocol.
import { randomBytes } from "node:crypto";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, isIPv6, type Server, type Socket } from "node:net";
import { hostname } from "node:os";
import { createSecureContext } from "node:tls";
import { getErrorMessage, throwUsageError } from "../util/errors.ts";
import { formatList } from "../util/format.ts";
import { canReadSocketOwners, isLoopback, isOwnUserClient } from "./socket-owner.ts";

export interface AccessOptions {
  readonly host: string;
  /** The value of FDE_SERVE_PASSWORD. */
  readonly password?: string | undefined;
  readonly passwordFile?: string | undefined;
  readonly tlsCert?: string | undefined;
  readonly tlsKey?: string | undefined;
}

export interface Access {
  /** The IP address that `--host` resolved to. */
  readonly address: string;
  /** The host as it appears in a URL. */
  readonly urlHost: string;
  /** If undefined, the address is a loopback address, and a client must pass `isOwnUserSocket`. */
  readonly password: string | undefined;
  readonly isPasswordGenerated: boolean;
  /** If set, every client must use TLS. */
  readonly tls: { readonly cert: Buffer; readonly key: Buffer } | undefined;
}

function readOptionFile(option: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    return throwUsageError(`Cannot read the file of ${option}: ${getErrorMessage(error)}`);
  }
}

function readPassword({ password, passwordFile }: AccessOptions): string | undefined {
  if (passwordFile === undefined) return password;
  if (password !== undefined) throwUsageError("Both FDE_SERVE_PASSWORD and --password-file are set. Give only one.");
  const text = readOptionFile("--password-file", passwordFile).toString();
  return text.replace(/\r?\n$/, "") || throwUsageError(`--password-file ${passwordFile} is empty.`);
}

function readTlsFiles({ tlsCert, tlsKey }: AccessOptions): Access["tls"] {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) throwUsageError("TLS needs both --tls-cert and --tls-key.");
  const tls = { cert: readOptionFile("--tls-cert", tlsCert), key: readOptionFile("--tls-key", tlsKey) };
  try {
    createSecureContext(tls);
  } catch (error) {
    throwUsageError(`--tls-cert and --tls-key must be a PEM certificate and its key: ${getErrorMessage(error)}`);
  }
  return tls;
}

/** Makes `server` listen, and returns its port. `option` names the source of `port` in the error message. */
export async function listen(server: Server, address: string, port: number, option: string): Promise<number> {
  await once(server.listen(port, address), "listening").catch((error) =>
    throwUsageError(`Cannot serve on ${address}, port ${port}: ${getErrorMessage(error)}. Give another ${option}.`),
  );
  return (server.address() as AddressInfo).port;
}

async function canCheckClientUser(address: string): Promise<boolean> {
  const probe = createServer((socket) => socket.destroy());
  const canRead = canReadSocketOwners(await listen(probe, address, 0, "--host"));
  probe.close();
  return canRead;
}

/** Throws a usage error, before anything listens, if a non-loopback address lacks a password or TLS. */
export async function resolveAccess(options: AccessOptions): Promise<Access> {
  const host =
    options.host.replace(/^\[(.*)\]$/, "$1") || throwUsageError("--host is empty. Give an address, such as 127.0.0.1.");
  const { address } = await lookup(host).catch((error) =>
    throwUsageError(`--host ${host} has no address: ${getErrorMessage(error)}`),
  );
  const [password, tls] = [readPassword(options), readTlsFiles(options)];
  const missing = [
    ...(password === undefined ? ["a password (FDE_SERVE_PASSWORD or --password-file)"] : []),
    ...(tls ? [] : ["TLS (--tls-cert and --tls-key)"]),
  ];
  if (!isLoopback(address) && missing.length > 0)
    throwUsageError(`--host ${host} is not a loopback address, so it needs ${formatList(missing, "and")}.`);
  const isPasswordGenerated = password === undefined && !(await canCheckClientUser(address));
  return {
    address,
    urlHost: /^(0\.0\.0\.0|::)$/.test(address) ? hostname() : isIPv6(host) ? `[${host}]` : host,
    password: isPasswordGenerated ? randomBytes(18).toString("base64url") : password,
    isPasswordGenerated,
    tls,
  };
}

export const isOwnUserSocket = ({ remotePort, localPort }: Socket): boolean =>
  isOwnUserClient(Number(remotePort), Number(localPort));

export const OTHER_USER_MESSAGE =
  "fde serve accepts only the user who started it. To share it, start it with FDE_SERVE_PASSWORD set.";

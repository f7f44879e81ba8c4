// The defense against DNS rebinding, for every HTTP server.
import { isIP } from "node:net";
import { hostname } from "node:os";
import { isLoopback } from "./socket-owner.ts";

export interface HostPolicy {
  /** The value of --host, not resolved to an address. */
  readonly host: string;
  readonly isLocal: boolean;
}

/**
 * Returns true if `header`, a Host header, names this server. Another site can point its own DNS name at this machine,
 * but cannot control one of these names. The port is ignored, because a tunnel changes it.
 */
export function isAllowedHost({ host, isLocal }: HostPolicy, header: string): boolean {
  const [, bracketed, name = bracketed ?? ""] = /^(?:\[(.*)\]|([^:]*))(?::\d+)?$/.exec(header.toLowerCase()) ?? [];
  if (name === "localhost" || name === host.toLowerCase()) return true;
  return isLocal ? isLoopback(name) : isIP(name) > 0 || name === hostname().toLowerCase();
}

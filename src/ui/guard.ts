// Access control for HTTP requests: checks of the Host, Origin, Authorization and Content-Type headers.
import { timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { type HostPolicy, isAllowedHost } from "../server/host-header.ts";
import { isOwnUserClient } from "../server/socket-owner.ts";
import { computeHash } from "../util/hash.ts";

export interface AccessPolicy extends HostPolicy {
  /** If undefined, the client must run as the same user as the server. */
  readonly token: string | undefined;
}

export type HttpRejection = readonly [status: number, message: string];

/** Checks the Host and Origin headers. Applies to every request. */
export function checkSite(policy: AccessPolicy, { host = "", origin }: IncomingHttpHeaders): HttpRejection | undefined {
  if (!isAllowedHost(policy, host))
    return [
      403,
      "fde ui does not accept this host name. Use the address that it printed, or pass this name to --host.",
    ];
  const isSameOrigin = origin === undefined || origin === `http://${host}` || origin === `https://${host}`;
  return isSameOrigin
    ? undefined
    : [403, "fde ui accepts requests only from its own page, and this one has another origin."];
}

/** Checks the caller and the content type. Applies to API requests only, because static files contain no project data. */
export function checkCaller({ token }: AccessPolicy, { headers, socket }: IncomingMessage): HttpRejection | undefined {
  if (token === undefined && !isOwnUserClient(Number(socket.remotePort), Number(socket.localPort)))
    return [403, "fde ui serves only the user who started it. To share it, start it with FDE_UI_TOKEN set."];
  const hashText = (text = ""): Buffer => Buffer.from(computeHash(text));
  if (token !== undefined && !timingSafeEqual(hashText(headers.authorization), hashText(`Bearer ${token}`)))
    return [401, "This page needs its token. Open the whole address that fde ui printed."];
  // A cross-origin request with this content type needs a CORS preflight, which the server rejects.
  const isJson = headers["content-type"]?.split(";")[0] === "application/json";
  return isJson ? undefined : [415, "Send the request as application/json."];
}

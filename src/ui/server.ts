// Serves the prebuilt page, and dispatches its API requests to a viewer.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { redactSecrets } from "../definition/secrets/redact.ts";
import { canReadSocketOwners, isLoopback } from "../server/socket-owner.ts";
import { getErrorMessage, hasErrorKind, throwUsageError } from "../util/errors.ts";
import { findPackageDirectory } from "../util/package.ts";
import { callApiMethod, isApiMethod } from "./api.ts";
import { openViewer, type Viewer, type ViewerOptions } from "./backend/viewer.ts";
import { type AccessPolicy, checkCaller, checkSite, type HttpRejection } from "./guard.ts";

export interface UiOptions extends ViewerOptions {
  readonly host: string;
  readonly port: number;
  /** Defaults to a random token, or to none on a loopback address where a client's user can be checked instead. */
  readonly token?: string | undefined;
}

type HttpResponse = readonly [status: number, type: string, body: string | Buffer];

const STATIC_FILES = new Map([
  ["/", ["index.html", "text/html; charset=utf-8"]],
  ["/main.js", ["main.js", "text/javascript; charset=utf-8"]],
  ["/main.css", ["main.css", "text/css; charset=utf-8"]],
  ["/icon.svg", ["icon.svg", "image/svg+xml"]],
] as [string, [string, string]][]);

const RESPONSE_HEADERS = {
  "content-security-policy": [
    ...["default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"].map((name) => `${name} 'none'`),
    ...["script-src", "style-src", "img-src", "connect-src"].map((name) => `${name} 'self'`),
    "require-trusted-types-for 'script'",
  ].join("; "),
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

const MAX_BODY_BYTES = 1 << 20;

const createJsonResponse = (status: number, value: unknown): HttpResponse => [
  status,
  "application/json",
  JSON.stringify(value),
];
const createErrorResponse = ([status, error]: HttpRejection): HttpResponse =>
  createJsonResponse(status, redactSecrets({ error }));

async function handleRequest(
  viewer: Viewer,
  policy: AccessPolicy,
  request: IncomingMessage,
  signal: AbortSignal,
): Promise<HttpResponse> {
  const { headers, method, url = "" } = request;
  const siteRejection = checkSite(policy, headers);
  if (siteRejection) return createErrorResponse(siteRejection);
  const [file, contentType] = STATIC_FILES.get(url.replace(/\?.*/, "")) ?? [];
  if (file && contentType && (method === "GET" || method === "HEAD"))
    return [200, contentType, readFileSync(join(findPackageDirectory(), "dist", "page", file))];
  const [, apiMethod = ""] = /^\/api\/(\w+)$/.exec(url) ?? [];
  if (method !== "POST" || !isApiMethod(apiMethod)) return createErrorResponse([404, "Not found. The page is at /."]);
  const callerRejection = checkCaller(policy, request);
  if (callerRejection) return createErrorResponse(callerRejection);
  if (!(Number(headers["content-length"]) <= MAX_BODY_BYTES))
    return createErrorResponse([413, "Send a body of at most 1 MiB, with a Content-Length header."]);
  const body = await json(request).catch(() => throwUsageError("The request is not JSON."));
  return createJsonResponse(200, await callApiMethod(viewer, apiMethod, body, signal));
}

export async function serveUi(
  projectDirectory: string,
  { host: hostOption, port, token: configuredToken, ...options }: UiOptions,
) {
  const host =
    hostOption.replace(/^\[(.*)\]$/, "$1") || throwUsageError("--host is empty. Give an address, such as 127.0.0.1.");
  if (configuredToken !== undefined && !/^[\w.~+/=-]{16,}$/.test(configuredToken))
    throwUsageError("FDE_UI_TOKEN must be 16 or more letters, digits or . ~ + / = _ -. Unset it to have one made.");
  const viewer = openViewer(projectDirectory, options);
  await viewer.status({});
  const server = createServer();
  await once(server.listen(port, host), "listening").catch((error) =>
    throwUsageError(`Cannot serve on ${host}, port ${port}: ${getErrorMessage(error)}. Give another --port or --host.`),
  );
  const boundAddress = server.address() as AddressInfo;
  const isLocal = isLoopback(boundAddress.address);
  const checksClientUser = isLocal && canReadSocketOwners(boundAddress.port);
  const policy = {
    host,
    isLocal,
    token: configuredToken ?? (checksClientUser ? undefined : randomBytes(24).toString("base64url")),
  };
  server.on("request", async (request: IncomingMessage, response: ServerResponse) => {
    const abortController = new AbortController();
    response.on("close", () => abortController.abort());
    const [status, contentType, body] = await handleRequest(viewer, policy, request, abortController.signal).catch(
      (error) => createErrorResponse([hasErrorKind(error, "usage", "data") ? 400 : 500, getErrorMessage(error)]),
    );
    response.writeHead(status, { ...RESPONSE_HEADERS, "content-type": contentType }).end(body);
  });
  // Compute the plan and the graph layout while the browser opens. On failure, the page's own request reports the error.
  viewer.layout({}).catch(() => {});
  const urlHost = /^(0\.0\.0\.0|::)$/.test(boundAddress.address) ? hostname() : isIPv6(host) ? `[${host}]` : host;
  return {
    // A browser never sends the URL fragment, so the token appears in no log.
    url: `http://${urlHost}:${boundAddress.port}/${policy.token ? `#token=${policy.token}` : ""}`,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

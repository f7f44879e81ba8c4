// The read operations of the Iceberg REST catalog. No response has storage settings or credentials.
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { ServerContext } from "../context.ts";
import { type CatalogResponse, createJsonResponse, NO_CONTENT, throwCatalogError } from "./responses.ts";
import { findUnpublishedReason, listTableNames, loadTable } from "./tables.ts";

interface RouteRequest {
  readonly context: ServerContext;
  /** The decoded path parameters, each empty if the route has none. */
  readonly namespace: string;
  readonly table: string;
  readonly query: URLSearchParams;
}

interface Route {
  /** The specification's path template. */
  readonly path: string;
  /** Whether the specification has a HEAD operation on the path, which responds with 204. */
  readonly hasExistenceCheck?: boolean;
  readonly handle: (request: RouteRequest) => CatalogResponse | Promise<CatalogResponse>;
}

const NAMESPACE = MAIN_BRANCH;
const WAREHOUSE = "fde";

const quoteNamespace = (namespace: string): string => JSON.stringify(namespace.replaceAll("\x1f", "."));

const describeUnknownNamespace = (namespace: string): string =>
  `There is no namespace ${quoteNamespace(namespace)}. The only one is "${NAMESPACE}", because branches are not published.`;

function assertNamespace(namespace: string): void {
  if (namespace !== NAMESPACE) throwCatalogError("NoSuchNamespaceException", describeUnknownNamespace(namespace));
}

function getConfig({ context, query }: RouteRequest): CatalogResponse {
  const warehouse = query.get("warehouse");
  // Any other value may name a branch or another lake, whose tables these are not.
  if (warehouse && ![WAREHOUSE, NAMESPACE, context.session.services.store.url].includes(warehouse))
    throwCatalogError(
      "NoSuchWarehouseException",
      `There is no warehouse ${JSON.stringify(warehouse)}. Give "${WAREHOUSE}", or none. Branches are not published.`,
    );
  const endpoints = CATALOG_ROUTES.flatMap(({ path, hasExistenceCheck }) => [
    `GET ${path}`,
    ...(hasExistenceCheck ? [`HEAD ${path}`] : []),
  ]);
  return createJsonResponse({ defaults: {}, overrides: {}, endpoints });
}

function listNamespaces({ query }: RouteRequest): CatalogResponse {
  const parent = query.get("parent");
  if (parent) assertNamespace(parent);
  return createJsonResponse({ namespaces: parent ? [] : [[NAMESPACE]] });
}

function getNamespace({ namespace }: RouteRequest): CatalogResponse {
  assertNamespace(namespace);
  return createJsonResponse({ namespace: [NAMESPACE], properties: {} });
}

async function listTables({ context, namespace }: RouteRequest): Promise<CatalogResponse> {
  assertNamespace(namespace);
  const identifiers = (await listTableNames(context)).map((name) => ({ namespace: [NAMESPACE], name }));
  return createJsonResponse({ identifiers });
}

async function getTable({ context, namespace, table }: RouteRequest): Promise<CatalogResponse> {
  // Java clients resolve a metadata table, such as main.arr.snapshots, only after this type of error.
  if (namespace !== NAMESPACE) throwCatalogError("NoSuchTableException", describeUnknownNamespace(namespace));
  const { metadataLocation, metadataText } =
    (await loadTable(context, table)) ??
    throwCatalogError(
      "NoSuchTableException",
      `There is no Iceberg table ${JSON.stringify(table)}. Only materialized tables are published, once they are built.`,
    );
  return { status: 200, body: `{"metadata-location":${JSON.stringify(metadataLocation)},"metadata":${metadataText}}` };
}

const CATALOG_ROUTES: readonly Route[] = [
  { path: "/v1/{prefix}/namespaces", handle: listNamespaces },
  { path: "/v1/{prefix}/namespaces/{namespace}", handle: getNamespace, hasExistenceCheck: true },
  { path: "/v1/{prefix}/namespaces/{namespace}/tables", handle: listTables },
  { path: "/v1/{prefix}/namespaces/{namespace}/tables/{table}", handle: getTable, hasExistenceCheck: true },
];

/** The config sets no prefix, so clients omit that segment. */
const ROUTE_PATTERNS = [{ path: "/v1/config", handle: getConfig }, ...CATALOG_ROUTES].map((route: Route) => ({
  ...route,
  pattern: new RegExp(`^${route.path.replace("/{prefix}", "").replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`),
}));

function decodeSegment(segment = ""): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return throwCatalogError("BadRequestException", `The path segment "${segment}" is not percent-encoded UTF-8.`);
  }
}

/** Responds to an authorized request. `target` is the path and the query string. */
export async function routeRequest(context: ServerContext, method: string, target: string): Promise<CatalogResponse> {
  if (method !== "GET" && method !== "HEAD")
    throwCatalogError(
      "ForbiddenException",
      `This catalog is read-only, and refuses ${method}. Only fde writes tables.`,
    );
  const [path = ""] = target.split("?", 1);
  const { pattern, handle, hasExistenceCheck } =
    ROUTE_PATTERNS.find((route) => route.pattern.test(path)) ??
    throwCatalogError(
      "NotFoundException",
      `There is no route ${path}. The catalog's URI has no path, and GET /v1/config lists its routes.`,
    );
  const parameters = pattern.exec(path)?.groups;
  const [namespace, table] = [decodeSegment(parameters?.namespace), decodeSegment(parameters?.table)];
  const unpublishedReason = await findUnpublishedReason(context);
  if (unpublishedReason) throwCatalogError("BadRequestException", unpublishedReason);
  const response = await handle({ context, namespace, table, query: new URLSearchParams(target.slice(path.length)) });
  return method === "HEAD" && hasExistenceCheck ? NO_CONTENT : response;
}

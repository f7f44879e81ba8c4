// The responses of the Iceberg REST catalog, as `open-api/rest-catalog-open-api.yaml` in apache/iceberg defines them.
import { redactMessage } from "../../definition/secrets/redact.ts";
import { getErrorMessage } from "../../util/errors.ts";

export interface CatalogResponse {
  readonly status: number;
  /** JSON text. */
  readonly body?: string;
}

const STATUS_BY_ERROR_TYPE = {
  BadRequestException: 400,
  NotAuthorizedException: 401,
  ForbiddenException: 403,
  NotFoundException: 404,
  NoSuchWarehouseException: 404,
  NoSuchNamespaceException: 404,
  NoSuchTableException: 404,
  RequestTooLargeException: 413,
  InternalServerError: 500,
  ServiceUnavailableException: 503,
} as const;

type ErrorType = keyof typeof STATUS_BY_ERROR_TYPE;

export class CatalogError extends Error {
  readonly type: ErrorType;

  constructor(type: ErrorType, message: string) {
    super(message);
    this.type = type;
  }
}

export function throwCatalogError(type: ErrorType, message: string): never {
  throw new CatalogError(type, message);
}

export const NO_CONTENT: CatalogResponse = { status: 204 };

export const createJsonResponse = (value: object, status = 200): CatalogResponse => ({
  status,
  body: JSON.stringify(value),
});

export function createErrorResponse(error: unknown): CatalogResponse {
  const isCatalogError = error instanceof CatalogError;
  const type = isCatalogError ? error.type : "InternalServerError";
  // A CatalogError repeats the request's text, so redacting it would confirm a guess of a secret.
  const message = isCatalogError ? error.message : redactMessage(getErrorMessage(error));
  const code = STATUS_BY_ERROR_TYPE[type];
  return createJsonResponse({ error: { message, type, code } }, code);
}

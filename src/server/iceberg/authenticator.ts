// Checks the server's password, given as a bearer token or as an OAuth2 client secret (RFC 6749, section 4.4).
import { createHash, scryptSync, timingSafeEqual } from "node:crypto";
import { unescape as decodePercent } from "node:querystring";
import { type CatalogResponse, createJsonResponse, throwCatalogError } from "./responses.ts";

const computeDigest = (text: string): Buffer => createHash("sha256").update(text).digest();

const includesSecret = (candidates: readonly string[], secret: string): boolean =>
  candidates.some((candidate) => timingSafeEqual(computeDigest(candidate), computeDigest(secret)));

const parseCredentials = (scheme: string, authorization = ""): string =>
  new RegExp(`^${scheme} +(.*)$`, "i").exec(authorization)?.[1] ?? "";

/** The RFC requires form encoding of a secret in Basic credentials, which most clients omit. */
function listClientSecrets(form: URLSearchParams, authorization: string | undefined): string[] {
  const basicCredentials = Buffer.from(parseCredentials("Basic", authorization), "base64").toString();
  const basicSecret = basicCredentials.slice(basicCredentials.indexOf(":") + 1);
  return [form.get("client_secret") ?? "", basicSecret, decodePercent(basicSecret.replaceAll("+", " "))];
}

const createOAuthError = (status: number, error: string, description: string): CatalogResponse =>
  createJsonResponse({ error, error_description: description }, status);

/** Accepts any credentials if the server has no password, because the client's user is checked instead. */
export class Authenticator {
  readonly #password: string | undefined;
  /** Derived from the password, so that it is valid after a restart, and until the password changes. */
  readonly #accessToken: string;

  constructor(password: string | undefined) {
    this.#password = password;
    this.#accessToken = password ? scryptSync(password, "fde iceberg catalog", 32).toString("hex") : "none";
  }

  /** Throws unless `authorization`, the header's value, has the password or the access token. */
  checkBearerToken(authorization: string | undefined): void {
    if (this.#password === undefined) return;
    const token = parseCredentials("Bearer", authorization);
    // Node decodes a header as Latin-1, and a client may have sent UTF-8.
    const candidates = [token, Buffer.from(token, "latin1").toString()];
    if (!includesSecret(candidates, this.#password) && !includesSecret(candidates, this.#accessToken))
      throwCatalogError(
        "NotAuthorizedException",
        "The bearer token is missing or wrong. Give the password of fde serve as the token, or as the OAuth2 client secret.",
      );
  }

  /** Responds to a token request whose body is `form`. */
  issueToken(form: URLSearchParams, authorization: string | undefined): CatalogResponse {
    if (form.get("grant_type") !== "client_credentials")
      return createOAuthError(400, "unsupported_grant_type", "grant_type must be client_credentials.");
    if (this.#password !== undefined && !includesSecret(listClientSecrets(form, authorization), this.#password))
      return createOAuthError(401, "invalid_client", "The client secret must be the password of fde serve.");
    return createJsonResponse({
      access_token: this.#accessToken,
      token_type: "bearer",
      issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
    });
  }
}

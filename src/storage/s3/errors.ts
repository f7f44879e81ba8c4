import { isThrottlingError } from "@smithy/core/retry";
import { type Fault, FdeError, getErrorMessage } from "../../util/errors.ts";

/** What the SDK or Node may put on an error. */
interface SdkError {
  readonly name?: string;
  readonly code?: string;
  readonly key?: string;
  /** Set only if the response was an S3 error document. */
  readonly Code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
  readonly $response?: { readonly headers?: Readonly<Record<string, string>> };
}

/** A failed request, reduced to what is safe to show: S3's own errors quote the access key and the session token. */
export interface S3Failure {
  /** S3's name for the error, or Node's. */
  readonly code: string;
  readonly status: number | undefined;
  /** The key that failed, if the request had several. */
  readonly key: string | undefined;
  /** The bucket's region, if the response names it. */
  readonly region: string | undefined;
  /** Set if retryable: `unsent` never reached the store, `interrupted` lost its connection, `busy` was told to retry. */
  readonly transientKind: "unsent" | "interrupted" | "busy" | undefined;
  readonly detail: string;
  /** The explanation given by the server or a credentials provider, without credentials. */
  readonly message: string | undefined;
}

/** The code of a failure in which no provider of the SDK's chain supplied credentials. */
export const MISSING_CREDENTIALS_ERROR = "MissingCredentials";
/** The code of a failure of the credentials endpoint of a container or an instance. */
export const CREDENTIALS_ENDPOINT_ERROR = "CredentialsEndpointError";

const PROVIDER_CODES = /^(Credentials|Token)ProviderError$/;
const MAX_MESSAGE_LENGTH = 600;
/** Matches AWS's access key IDs, and base64 text as long as a session token. */
const CREDENTIAL_PATTERN = /\bA[KS]IA[A-Z\d]{16}\b|[A-Za-z\d+/=]{100,}/g;

/** Returns the first line of `text`, without credentials or control characters. Later lines may quote the request. */
function sanitizeMessage(text: string): string {
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN } = process.env;
  let line = text.trim().replace(/\s*\n[\s\S]*/, "");
  for (const secret of [AWS_SESSION_TOKEN, AWS_SECRET_ACCESS_KEY, AWS_ACCESS_KEY_ID]) {
    if (secret) line = line.replaceAll(secret, "***");
  }
  return line
    .replace(CREDENTIAL_PATTERN, "***")
    .replace(/\p{Cc}/gu, " ")
    .slice(0, MAX_MESSAGE_LENGTH);
}

const UNSENT_CODES = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EADDRNOTAVAIL)$/;
const INTERRUPTED_CODES =
  /^(ECONN(RESET|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|ERR_STREAM_PREMATURE_CLOSE|TimeoutError)$/;
const BUSY_CODES =
  /^(InternalError|SlowDown(Read|Write)?|TooManyRequests|ServiceUnavailable|RequestTimeout|IncompleteBody)$/;
// A 409 says that another operation overlapped, not that the key exists.
const BUSY_STATUSES = [408, 409, 429, 500, 502, 503, 504];

export function toS3Failure(error: unknown): S3Failure {
  const { name = "Error", code = name, key, Code, $metadata, $response }: SdkError = error ?? {};
  const status = $metadata?.httpStatusCode;
  const isBusy =
    BUSY_CODES.test(code) ||
    BUSY_STATUSES.includes(status ?? 0) ||
    isThrottlingError({ name: code, message: "" }) ||
    $metadata?.clockSkewCorrected;
  const transientKind = UNSENT_CODES.test(code)
    ? "unsent"
    : INTERRUPTED_CODES.test(code)
      ? "interrupted"
      : isBusy
        ? "busy"
        : undefined;
  const text = sanitizeMessage(getErrorMessage(error));
  const isChainExhausted = PROVIDER_CODES.test(code) && text.endsWith("from any providers");
  // The SDK substitutes "UnknownError" for an absent message.
  const hasMessage = (Code || PROVIDER_CODES.test(code)) && !isChainExhausted && text !== "UnknownError";
  return {
    code: isChainExhausted ? MISSING_CREDENTIALS_ERROR : code,
    status,
    key,
    region: $response?.headers?.["x-amz-bucket-region"],
    transientKind,
    detail: status ? `${code}, HTTP ${status}` : transientKind || Code ? code : text,
    message: hasMessage ? text : undefined,
  };
}

const CREDENTIAL_VARIABLES = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

function describeFailure({ code, status, transientKind, detail, message }: S3Failure, server: string): [Fault, string] {
  if (code === CREDENTIALS_ENDPOINT_ERROR) {
    return transientKind
      ? ["system", `the credentials endpoint keeps failing (${detail}). Try again later.`]
      : ["usage", `the credentials endpoint failed (${detail}). Check the AWS_CONTAINER_* variables.`];
  }
  if (transientKind === "busy") return ["system", `${server} keeps failing (${detail}). Try again later.`];
  if (transientKind)
    return ["system", `${server} cannot be reached (${code}). Check that it is running, and its address.`];
  if (code === "NoSuchBucket") return ["usage", `${server} has no such bucket. Create it, or correct the URL.`];
  if (code === "InvalidBucketName") return ["usage", `${server} allows no bucket of that name. Correct the URL.`];
  if (code === MISSING_CREDENTIALS_ERROR || PROVIDER_CODES.test(code)) {
    return ["usage", `no credentials were found. Set ${CREDENTIAL_VARIABLES}, or AWS_PROFILE.`];
  }
  if (/^(InvalidAccessKeyId|SignatureDoesNotMatch)$/.test(code) || status === 401) {
    return ["usage", `${server} rejects the credentials (${code}). Check ${CREDENTIAL_VARIABLES}, or AWS_PROFILE.`];
  }
  if (/^(ExpiredToken|InvalidToken|InvalidTokenId|TokenRefreshRequired)$/.test(code)) {
    return ["usage", `${server} rejects the session token (${code}). Renew AWS_SESSION_TOKEN, or unset it.`];
  }
  if (code === "RequestTimeTooSkewed") return ["system", `this machine's clock is far from that of ${server}. Set it.`];
  if (code === "AccessDenied" || status === 403) {
    return ["usage", `access is denied (${code}). Let these credentials list the bucket and use its objects.`];
  }
  if (code === "AuthorizationHeaderMalformed" || status === 301) {
    return ["usage", `the bucket is in another region (${code}). Set s3.region or AWS_REGION.`];
  }
  if (/CERT|SSL|TLS|SELF_SIGNED|UNABLE_TO_VERIFY|^EPROTO$/.test(code)) {
    return ["usage", `TLS to ${server} failed (${code}). Check http against https, or set NODE_EXTRA_CA_CERTS.`];
  }
  if (status === 507) return ["system", `${server} is full. Free some space there.`];
  if (code === "ENOSPC" || code === "EDQUOT") return ["system", "the local disk is full."];
  if (message) return ["system", `${server} rejected the request (${detail}).`];
  if (status) return ["system", `${server} rejected the request (${detail}). Check that it is an S3 API's address.`];
  return ["system", detail];
}

export class S3Error extends FdeError {
  readonly failure: S3Failure;

  /** `action` completes "Cannot ...". */
  constructor(action: string, failure: S3Failure, server: string) {
    const [errorKind, reason] = describeFailure(failure, server);
    super(errorKind, `Cannot ${action}: ${reason}${failure.message ? ` Its message: ${failure.message}` : ""}`);
    this.failure = failure;
  }
}

/** Returns true if `error` has one of these S3 error codes or HTTP statuses. */
export const hasS3ErrorCode = (error: unknown, ...codes: (string | number)[]): boolean =>
  error instanceof S3Error && codes.some((code) => code === error.failure.code || code === error.failure.status);

/** Returns a `catch` handler that converts one S3 error code or HTTP status to `undefined`. */
export const ignoreS3Errors =
  (code: string | number) =>
  (error: unknown): undefined => {
    if (!hasS3ErrorCode(error, code)) throw error;
  };

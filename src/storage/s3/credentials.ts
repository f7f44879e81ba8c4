// The SDK's credential chain discards the error of a container's or an instance's credentials endpoint, and reports
// that there are no credentials. Requesting that endpoint directly distinguishes an outage from a missing setting.

import { getErrorMessage } from "../../util/errors.ts";
import { CREDENTIALS_ENDPOINT_ERROR, type S3Failure } from "./errors.ts";

/** The container provider reports an HTTP status only in its message. */
const STATUS_PATTERN = /status: (\d{3})/;

const hasContainerEndpoint = (): boolean =>
  Boolean(process.env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI);

const isInstanceEndpointEnabled = (): boolean => (process.env.AWS_EC2_METADATA_DISABLED || "false") === "false";

/** Returns a credentials provider for the endpoint that the SDK's chain tries last. */
async function createEndpointProvider(): Promise<() => Promise<unknown>> {
  if (hasContainerEndpoint()) return (await import("@aws-sdk/credential-provider-http")).fromHttp({ maxRetries: 0 });
  return (await import("@smithy/credential-provider-imds")).fromInstanceMetadata();
}

/** Returns the failure of the credentials endpoint if that explains `failure`, and otherwise `failure` itself. */
export async function diagnoseMissingCredentials(failure: S3Failure): Promise<S3Failure> {
  if (!hasContainerEndpoint() && !isInstanceEndpointEnabled()) return failure;
  const createFailure = (detail: string, isTransient: boolean): S3Failure => ({
    ...failure,
    code: CREDENTIALS_ENDPOINT_ERROR,
    transientKind: isTransient ? "busy" : undefined,
    detail,
    message: undefined,
  });
  try {
    await (await createEndpointProvider())();
    return createFailure("it responds intermittently", true);
  } catch (error) {
    const message = getErrorMessage(error);
    const status = (error as { statusCode?: number }).statusCode ?? Number(STATUS_PATTERN.exec(message)?.[1] ?? 0);
    if (status === 429 || status >= 500) return createFailure(`HTTP ${status}`, true);
    // Outside EC2 the instance endpoint is unreachable, and on an instance without a role it responds with 404.
    if (!hasContainerEndpoint()) return failure;
    if (status) return createFailure(`HTTP ${status}`, false);
    // Other messages, such as JSON syntax errors, may quote the credentials.
    const networkCode = /\b(ECONN[A-Z]+|TimeoutError)\b/.exec(message)?.[1];
    return createFailure(networkCode ?? "its URI, token or response is invalid", Boolean(networkCode));
  }
}

import { S3Client } from "@aws-sdk/client-s3";
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from "@smithy/core/config";
import { throwUsageError } from "../../util/errors.ts";
import type { CommonStoreOptions } from "../provider.ts";

export interface S3Settings {
  readonly endpoint?: string | undefined;
  readonly region?: string | undefined;
  readonly forcePathStyle?: boolean | undefined;
}

export interface S3StoreOptions extends CommonStoreOptions {
  readonly s3?: S3Settings | undefined;
  readonly tuning?: Partial<Tuning> | undefined;
}

export interface S3Address {
  /** Undefined for AWS itself. It contains no credentials. */
  readonly endpoint: string | undefined;
  readonly region: string;
  readonly forcePathStyle: boolean;
}

export const DEFAULT_TUNING = {
  requestConcurrency: 32,
  connectTimeoutMs: 5_000,
  /** How long a connection may be idle. */
  idleTimeoutMs: 15_000,
  /** How long to keep retrying a request. */
  retryTimeoutMs: 10_000,
  /** Larger objects are uploaded in parts of this size. S3's minimum is 5 MiB. */
  uploadPartBytes: 8 * 2 ** 20,
  copyPartBytes: 256 * 2 ** 20,
};

export type Tuning = Readonly<typeof DEFAULT_TUNING>;

/** Validates the URL and removes any `user:password@`, which S3 does not use and messages must not show. */
function normalizeEndpoint(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    throwUsageError("The S3 endpoint (s3.endpoint or AWS_ENDPOINT_URL) must be a URL, such as http://localhost:9000.");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

/** Resolves the endpoint and region from `settings`, then the `AWS_*` variables, then the profile. */
export async function resolveAddress(settings: S3Settings = {}): Promise<S3Address> {
  // The SDK warns on Node 20 that its later releases need Node 22. It is pinned, so users have nothing to act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const endpoint = settings.endpoint || (await new S3Client().config.serviceConfiguredEndpoint?.());
  // Avoid the SDK's fallback to the EC2 metadata service, which only adds a timeout outside EC2.
  const loadRegion = loadConfig(
    {
      ...NODE_REGION_CONFIG_OPTIONS,
      environmentVariableSelector: (env) => env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined,
      default: "us-east-1",
    },
    NODE_REGION_CONFIG_FILE_OPTIONS,
  );
  return {
    endpoint: endpoint ? normalizeEndpoint(endpoint) : undefined,
    region: settings.region || (await loadRegion()),
    forcePathStyle: settings.forcePathStyle ?? Boolean(endpoint),
  };
}

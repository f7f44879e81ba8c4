import { throwUsageError } from "../../util/errors.ts";
import type { StoreLocation, StoreProvider } from "../provider.ts";
import type { S3StoreOptions } from "./settings.ts";

const ROOT_PATTERN = /^s3:\/\/([\w.-]+)(?:\/|$)/;

function parseLocation(url: string): StoreLocation {
  const [root, bucket] = ROOT_PATTERN.exec(url) ?? [];
  if (!root || !bucket) {
    throwUsageError(
      "An s3:// URL must start with a bucket's name alone. Put a host in s3.endpoint and keys in AWS_* variables.",
    );
  }
  const segments = url.slice(root.length).split("/").filter(Boolean);
  return { bucket, keyPrefix: segments.map((segment) => `${segment}/`).join("") };
}

export const s3Provider: StoreProvider<S3StoreOptions> = {
  isShared: true,
  urlTemplate: "s3://bucket/prefix",
  rootPattern: ROOT_PATTERN,
  parseLocation,
  open: async ({ bucket, keyPrefix }, options) => (await import("./store.ts")).openS3Store(bucket, keyPrefix, options),
};

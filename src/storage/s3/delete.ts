import { DeleteObjectsCommand } from "@aws-sdk/client-s3";
import { mapConcurrently } from "../../util/concurrency.ts";
import type { Bucket } from "./bucket.ts";
import { toS3Failure } from "./errors.ts";

const KEYS_PER_REQUEST = 1_000;
const DELETE_CONCURRENCY = 4;

export async function deleteObjects(bucket: Bucket, keys: readonly string[]): Promise<void> {
  const batches = Array.from({ length: Math.ceil(keys.length / KEYS_PER_REQUEST) }, (_, index) =>
    keys.slice(index * KEYS_PER_REQUEST, (index + 1) * KEYS_PER_REQUEST),
  );
  await mapConcurrently(batches, DELETE_CONCURRENCY, (batch) => {
    let remainingKeys = batch;
    return bucket.request("delete", batch[0] ?? "", async (client) => {
      const Delete = { Objects: remainingKeys.map((Key) => ({ Key })), Quiet: true };
      // The request succeeds even where some of its keys fail.
      const { Errors = [] } = await client.send(new DeleteObjectsCommand({ Bucket: bucket.name, Delete }));
      const keyErrors = Errors.filter(({ Code }) => Code !== "NoSuchKey").map(({ Code, Key, Message }) =>
        Object.assign(new Error(Message), { code: Code, Code, key: Key }),
      );
      if (keyErrors.length === 0) return;
      // Retry only the failed keys, since a throttling store may never accept the whole batch.
      const failedKeys = new Set(keyErrors.map(({ key }) => key));
      const matchingKeys = remainingKeys.filter((key) => failedKeys.has(key));
      if (matchingKeys.length === keyErrors.length) remainingKeys = matchingKeys;
      throw keyErrors.find((error) => !toS3Failure(error).transientKind) ?? keyErrors[0];
    });
  });
}

import type { CreateResult } from "../store.ts";
import type { Bucket } from "./bucket.ts";
import { hasS3ErrorCode, toS3Failure } from "./errors.ts";
import { createPutCommand } from "./write.ts";

export async function createObject(bucket: Bucket, key: string, bytes: Uint8Array | string): Promise<CreateResult> {
  let mayHaveSucceeded = false;
  try {
    await bucket.request("write", key, (client) =>
      client.send(createPutCommand(bucket, key, bytes, "*")).catch((error) => {
        const { transientKind, status = 0 } = toS3Failure(error);
        mayHaveSucceeded ||= transientKind === "interrupted" || (status >= 500 && status !== 501 && status !== 507);
        throw error;
      }),
    );
    return "created";
  } catch (error) {
    // After an ambiguous attempt even a 412 is inconclusive: that attempt may have created the existing object.
    if (mayHaveSucceeded) return "unknown";
    if (hasS3ErrorCode(error, 412)) return "exists";
    throw error;
  }
}

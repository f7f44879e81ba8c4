import type { Readable } from "node:stream";
import { GetObjectCommand, HeadObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { assertDefined } from "../../util/errors.ts";
import type { ObjectInfo } from "../store.ts";
import type { Bucket } from "./bucket.ts";
import { hasS3ErrorCode, ignoreS3Errors } from "./errors.ts";

const toObjectInfo = (
  key: string,
  size: number,
  { ETag, LastModified }: { ETag?: string; LastModified?: Date },
): ObjectInfo => ({
  key,
  size,
  modified: assertDefined(LastModified, "LastModified").getTime(),
  stamp: `${assertDefined(ETag, "ETag").replaceAll('"', "")}:${size}`,
});

/** Passes the body to `consume`, again for each retry of an interrupted download. Returns undefined if `key` is absent. */
export function downloadObject<T>(bucket: Bucket, key: string, consume: (body: Readable) => Promise<T>) {
  return bucket
    .request("read", key, async (client) => {
      const body = (await client.send(new GetObjectCommand(bucket.getObjectParams(key)))).Body as Readable;
      return consume(body).catch((error) => {
        // An unread body would occupy its connection until the timeout.
        body.destroy();
        throw error;
      });
    })
    .catch(ignoreS3Errors("NoSuchKey"));
}

/** Requests one byte, since a HEAD response has no body to distinguish an absent key from an absent bucket. */
export async function statObject(bucket: Bucket, key: string): Promise<ObjectInfo | undefined> {
  try {
    return await bucket.request("read", key, async (client) => {
      const response = await client.send(new GetObjectCommand({ ...bucket.getObjectParams(key), Range: "bytes=0-0" }));
      await response.Body?.transformToByteArray();
      return toObjectInfo(key, Number(response.ContentRange?.split("/")[1] ?? response.ContentLength), response);
    });
  } catch (error) {
    if (!hasS3ErrorCode(error, 416)) return ignoreS3Errors("NoSuchKey")(error);
    // An empty object has no first byte.
    const command = new HeadObjectCommand(bucket.getObjectParams(key));
    const response = await bucket.request("read", key, (client) => client.send(command)).catch(ignoreS3Errors(404));
    return response && toObjectInfo(key, assertDefined(response.ContentLength, "ContentLength"), response);
  }
}

/** With `delimiter`, omits the keys that contain it after `keyPrefix`. */
export async function listObjects(bucket: Bucket, keyPrefix: string, delimiter?: string): Promise<ObjectInfo[]> {
  const objects: ObjectInfo[] = [];
  let token: string | undefined;
  do {
    const command = new ListObjectsV2Command({
      Bucket: bucket.name,
      Prefix: keyPrefix,
      Delimiter: delimiter,
      ContinuationToken: token,
    });
    const page = await bucket.request("list", keyPrefix, (client) => client.send(command));
    for (const object of page.Contents ?? []) {
      // Web consoles mark a directory with an empty object.
      if (object.Key?.endsWith("/")) continue;
      objects.push(toObjectInfo(assertDefined(object.Key, "Key"), assertDefined(object.Size, "Size"), object));
    }
    token = page.IsTruncated ? assertDefined(page.NextContinuationToken, "NextContinuationToken") : undefined;
  } while (token);
  return objects;
}

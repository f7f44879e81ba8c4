import { createReadStream, readFileSync } from "node:fs";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CopyObjectCommand,
  CreateMultipartUploadCommand,
  PutObjectCommand,
  type S3Client,
  UploadPartCopyCommand,
} from "@aws-sdk/client-s3";
import { createLimiter, mapConcurrently } from "../../util/concurrency.ts";
import type { Bucket } from "./bucket.ts";
import { hasS3ErrorCode } from "./errors.ts";

const MAX_PARTS = 10_000;
const PART_CONCURRENCY = 4;
/** Limits concurrent multipart uploads, since their in-flight parts are buffered in memory. */
const multipartUploadLimiter = createLimiter(4);

const computePartSize = (size: number, preferredSize: number): number =>
  Math.max(preferredSize, Math.ceil(size / MAX_PARTS));

/** Restarts once on `NoSuchUpload`, which a retried completion gets if the first one succeeded but lost its response. */
const runWithOneRestart = (runMultipart: () => Promise<unknown>): Promise<unknown> =>
  runMultipart().catch((error) => (hasS3ErrorCode(error, "NoSuchUpload") ? runMultipart() : Promise.reject(error)));

/** Builds a PUT. An empty string is replaced, since the SDK treats it as a stream of unknown length and warns. */
export const createPutCommand = (bucket: Bucket, key: string, bytes: Uint8Array | string, IfNoneMatch?: "*") =>
  new PutObjectCommand({ ...bucket.getObjectParams(key), Body: bytes || new Uint8Array(), IfNoneMatch });

export async function putBytes(bucket: Bucket, key: string, bytes: Uint8Array | string): Promise<void> {
  await bucket.request("write", key, (client) => client.send(createPutCommand(bucket, key, bytes)));
}

export async function putFile(bucket: Bucket, key: string, path: string, size: number): Promise<void> {
  const partSize = computePartSize(size, bucket.tuning.uploadPartBytes);
  if (size <= partSize) return putBytes(bucket, key, readFileSync(path));

  const { Upload } = await import("@aws-sdk/lib-storage");
  // `Upload` uses only these members of a client. It sends each part as a buffer, so a failed part is retried alone.
  const client = {
    config: bucket.client.config,
    send: (command: PutObjectCommand) => bucket.request("write", key, (s3Client) => s3Client.send(command)),
  } as S3Client;
  const uploadParts = async (): Promise<void> => {
    const Body = createReadStream(path, { highWaterMark: 1 << 20 });
    const params = { ...bucket.getObjectParams(key), Body };
    await new Upload({ client, params, partSize, queueSize: PART_CONCURRENCY }).done().finally(() => Body.destroy());
  };
  await multipartUploadLimiter(() => runWithOneRestart(uploadParts));
}

/** Copies within the server. */
export async function copyObject(bucket: Bucket, from: string, to: string, size: number): Promise<void> {
  const target = bucket.getObjectParams(to);
  // The SDK encodes keys everywhere but here.
  const CopySource = `${bucket.name}/${from}`.split("/").map(encodeURIComponent).join("/");
  const sendWrite = <T>(send: (client: S3Client) => Promise<T>) => bucket.request("write", to, send);
  const partSize = computePartSize(size, bucket.tuning.copyPartBytes);
  if (size <= partSize) {
    await sendWrite((client) => client.send(new CopyObjectCommand({ ...target, CopySource })));
    return;
  }

  const partNumbers = Array.from({ length: Math.ceil(size / partSize) }, (_, index) => index + 1);
  await runWithOneRestart(async () => {
    const { UploadId } = await sendWrite((client) => client.send(new CreateMultipartUploadCommand(target)));
    const uploadParams = { ...target, UploadId };
    try {
      const Parts = await mapConcurrently(partNumbers, PART_CONCURRENCY, async (PartNumber) => {
        const CopySourceRange = `bytes=${(PartNumber - 1) * partSize}-${Math.min(PartNumber * partSize, size) - 1}`;
        const copyCommand = new UploadPartCopyCommand({ ...uploadParams, PartNumber, CopySource, CopySourceRange });
        return { PartNumber, ETag: (await sendWrite((client) => client.send(copyCommand))).CopyPartResult?.ETag };
      });
      const completeCommand = new CompleteMultipartUploadCommand({ ...uploadParams, MultipartUpload: { Parts } });
      await sendWrite((client) => client.send(completeCommand));
    } catch (error) {
      // Abandoned parts are not listed but are billed. Report the original error, even if the abort fails.
      await sendWrite((client) => client.send(new AbortMultipartUploadCommand(uploadParams))).catch(() => {});
      throw error;
    }
  });
}

import { hash } from "node:crypto";
import type { S3Client } from "@aws-sdk/client-s3";

/** Object Lock requires a checksum on uploads, and every bucket requires one on DeleteObjects. */
const CHECKSUMMED_COMMANDS = ["PutObjectCommand", "UploadPartCommand", "DeleteObjectsCommand"];

/** Makes `client` send Content-MD5 instead of the SDK's CRC32 headers, which many stores other than AWS reject. */
export function addMd5Checksums(client: S3Client): void {
  client.middlewareStack.add(
    (next, { commandName = "", isS3ExpressBucket }) =>
      (args) => {
        // AWS's directory buckets support neither MD5 nor Object Lock.
        if (isS3ExpressBucket || !CHECKSUMMED_COMMANDS.includes(commandName)) return next(args);
        const { headers, body = "" } = args.request as { headers: Record<string, string>; body?: string | Uint8Array };
        for (const name of Object.keys(headers)) if (/^x-amz-(sdk-)?checksum-/i.test(name)) delete headers[name];
        headers["content-md5"] = hash("md5", body, "base64");
        return next(args);
      },
    // This runs after the SDK adds its checksum, and before it signs the request.
    { step: "build", priority: "low" },
  );
}

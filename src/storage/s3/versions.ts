// Deletes what a versioned bucket retains of overwritten and deleted objects.

import { DeleteObjectsCommand, GetBucketVersioningCommand, ListObjectVersionsCommand } from "@aws-sdk/client-s3";
import { groupBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, FdeError } from "../../util/errors.ts";
import type { Bucket } from "./bucket.ts";
import { hasS3ErrorCode, toS3Failure } from "./errors.ts";

const VERSIONS_PER_REQUEST = 1_000;
const DELETE_CONCURRENCY = 4;

interface ObjectVersion {
  readonly Key: string;
  readonly VersionId: string;
}

const toObjectVersion = ({ Key, VersionId }: Partial<ObjectVersion>): ObjectVersion => ({
  Key: assertDefined(Key, "Key"),
  VersionId: assertDefined(VersionId, "VersionId"),
});

/** Returns false if versioning has never been enabled. A suspended bucket still has its versions. */
async function mayHaveVersions(bucket: Bucket): Promise<boolean> {
  const command = new GetBucketVersioningCommand({ Bucket: bucket.name });
  try {
    return Boolean((await bucket.request("read the versioning of", "", (client) => client.send(command))).Status);
  } catch (error) {
    if (hasS3ErrorCode(error, 403, 501)) return !hasS3ErrorCode(error, 501);
    throw error;
  }
}

async function listOldVersions(bucket: Bucket, keyPrefix: string, isSelected: (key: string) => boolean) {
  const versions: ObjectVersion[] = [];
  const deleteMarkers: ObjectVersion[] = [];
  let position: { KeyMarker?: string; VersionIdMarker?: string } | undefined = {};
  while (position) {
    const command: ListObjectVersionsCommand = new ListObjectVersionsCommand({
      Bucket: bucket.name,
      Prefix: keyPrefix,
      ...position,
    });
    const page = await bucket.request("list the versions in", keyPrefix, (client) => client.send(command));
    versions.push(...(page.Versions ?? []).filter(({ IsLatest }) => IsLatest === false).map(toObjectVersion));
    deleteMarkers.push(...(page.DeleteMarkers ?? []).map(toObjectVersion));
    position = page.IsTruncated
      ? { KeyMarker: assertDefined(page.NextKeyMarker, "NextKeyMarker"), VersionIdMarker: page.NextVersionIdMarker }
      : undefined;
  }
  return {
    versions: versions.filter(({ Key }) => isSelected(Key)),
    deleteMarkers: deleteMarkers.filter(({ Key }) => isSelected(Key)),
  };
}

/** Returns the versions that the store did not delete, each with its reason. */
async function deleteVersions(bucket: Bucket, versions: readonly ObjectVersion[]) {
  const batches = groupBy(versions.entries(), ([index]) => Math.floor(index / VERSIONS_PER_REQUEST));
  const failures = await mapConcurrently([...batches.values()], DELETE_CONCURRENCY, (batch) => {
    const Delete = { Objects: batch.map(([, version]) => version), Quiet: true };
    return bucket.request("delete the versions of", Delete.Objects[0]?.Key ?? "", async (client) => {
      const { Errors = [] } = await client.send(new DeleteObjectsCommand({ Bucket: bucket.name, Delete }));
      const keyErrors = Errors.filter(({ Code }) => Code !== "NoSuchKey" && Code !== "NoSuchVersion").map(
        ({ Code, Key, Message }) => Object.assign(new Error(Message), { code: Code, Code, key: Key }),
      );
      const transientError = keyErrors.find((error) => toS3Failure(error).transientKind);
      if (transientError) throw transientError;
      return keyErrors.map(toS3Failure);
    });
  });
  return failures.flat();
}

/** Deletes the noncurrent versions and delete markers of the selected keys under `keyPrefix`. No current object changes. */
export async function deleteOldVersions(
  bucket: Bucket,
  keyPrefix: string,
  isSelected: (key: string) => boolean,
): Promise<void> {
  if (!(await mayHaveVersions(bucket))) return;
  const { versions, deleteMarkers } = await listOldVersions(bucket, keyPrefix, isSelected).catch((error) => {
    if (!hasS3ErrorCode(error, 403)) throw error;
    throw new FdeError(
      "usage",
      `Cannot list the old versions in s3://${bucket.name}/${keyPrefix}: access is denied. Grant s3:ListBucketVersions, or s3:GetBucketVersioning if the bucket has never had versioning.`,
    );
  });
  const versionFailures = await deleteVersions(bucket, versions);
  // Deleting a marker before every version behind it would make the deleted object current again.
  const failures = versionFailures.length > 0 ? versionFailures : await deleteVersions(bucket, deleteMarkers);
  const [first] = failures;
  if (!first) return;
  throw new FdeError(
    "usage",
    `Cannot delete ${failures.length} of the old versions in s3://${bucket.name}/${keyPrefix}, such as one of ${first.key} (${first.code}: ${first.message}). Grant s3:DeleteObjectVersion. If Object Lock protects them, remove the legal hold or wait until the retention ends.`,
  );
}

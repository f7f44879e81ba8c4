// Makes deliveries available as local files: verified, and without erased records.

import { rmSync } from "node:fs";
import type { LocalFile } from "../../readers/file-spec.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, FdeError } from "../../util/errors.ts";
import type { DeliveryServices, RedactionServices } from "../context.ts";
import type { DeliveryContent } from "../delivery-content.ts";
import { getReadHash } from "../discover/external-files.ts";
import type { RedactionResult, RedactionSpec } from "../erasure/redact.ts";
import { mergeTombstones, omitAssignmentMarkers } from "../erasure/tombstones.ts";

export async function createRedactedCopy(
  services: RedactionServices,
  file: LocalFile,
  redaction: RedactionSpec,
): Promise<RedactionResult> {
  const { redactRawCopy } = await import("../erasure/unread/redact-copy.ts");
  return redactRawCopy({ ...services, reader: await services.reader() }, file, redaction);
}

/** Calls `work` with a local file for each of `deliveries`. The files are valid until `work` settles. */
export async function withLocalDeliveries<D extends DeliveryContent, T>(
  services: DeliveryServices,
  deliveries: readonly D[],
  work: (files: (D & LocalFile)[]) => Promise<T>,
): Promise<T> {
  const rawKeys = deliveries.flatMap(({ raw }) => raw ?? []);
  const externalDeliveries = deliveries
    .filter(({ raw }) => !raw)
    .map((delivery) => ({ ...delivery, hash: getReadHash(delivery) }));
  const redactedPaths: string[] = [];
  const prepareFile = async (delivery: D, local: string): Promise<D & LocalFile> => {
    const [{ path: name, redaction }, hash] = [delivery, getReadHash(delivery)];
    const copy = redaction && (await createRedactedCopy(services, { name, local, hash }, redaction));
    if (copy && "problem" in copy)
      throw new FdeError("data", `${name}: it may contain erased records: ${copy.problem}`);
    if (copy?.records) redactedPaths.push(copy.local);
    return {
      ...delivery,
      name,
      local: copy?.local ?? local,
      tombstones: mergeTombstones(delivery.tombstones, omitAssignmentMarkers(copy?.tombstones)),
    };
  };
  return services.checksums
    .withVerifiedFiles(rawKeys, (rawPaths) =>
      services.externalFiles.withLocalPaths(externalDeliveries, async (externalPaths) => {
        const getLocalPath = (delivery: D): string =>
          assertDefined(
            delivery.raw ? rawPaths.get(delivery.raw) : externalPaths.get(getReadHash(delivery)),
            "local path of the delivery",
          );
        return work(await mapConcurrently(deliveries, 4, (delivery) => prepareFile(delivery, getLocalPath(delivery))));
      }),
    )
    .finally(() => {
      for (const path of redactedPaths) rmSync(path, { force: true });
    });
}

import type { SourceTable } from "../graph/types.ts";
import type { Delivery, DeliveryIndex, DeliverySlice } from "../ingest/delivery-index.ts";
import { listSnapshotIndexes } from "../ingest/part-sets.ts";
import type { TableContents } from "../lake/manifest.ts";
import type { Period } from "../time/period.ts";
import { compareAscending, getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { computeInputsHash, createFingerprint, type PeriodFingerprinter } from "./input-fingerprint.ts";

const getRevisionMarker = ({ layout }: DeliverySlice["delivery"]): string =>
  "isRevised" in layout && layout.isRevised ? " revised" : "";

/** Returns "" unless a row is superseded. Which rows are depends on each delivery's identity and on their order. */
const fingerprintSupersessions = (slices: readonly DeliverySlice[]): string =>
  slices.some(({ supersedes }) => supersedes)
    ? JSON.stringify(
        slices.map(({ delivery: { hash, rowIdentity } }) => [hash, rowIdentity?.scope, rowIdentity?.primaryKey]),
      )
    : "";

/** Returns which of `slices` are parts of one snapshot. It is empty if each is a delivery of its own. */
function fingerprintPartSets(slices: readonly DeliverySlice[]): string {
  const indexes = listSnapshotIndexes(slices.map(({ delivery }) => delivery));
  return indexes.some((setIndex, index) => setIndex !== index) ? `parts ${indexes}` : "";
}

/** Creates a function that fingerprints a source partition's deliveries, in order if the merge strategy needs it. */
export function createDeliveryFingerprinter(
  table: SourceTable,
  { slicesByPeriod, problems, unmatchedGlobs }: DeliveryIndex,
  stored: TableContents,
): PeriodFingerprinter {
  const fileErrors = problems.map(({ path, message, periods }) => ({ text: `${path}: ${message}`, periods }));
  const errorsByPeriod = new Map(
    fileErrors.flatMap(({ text, periods = [] }) => periods.map((period) => [period, text])),
  );
  const unknownPeriodError = fileErrors.find(({ periods }) => !periods)?.text;
  const tableError = problems.find(({ isCorrupt, blocksTable, periods }) => blocksTable || (isCorrupt && !periods));
  const unmatchedGlobError =
    unmatchedGlobs.length > 0
      ? `no file matches ${unmatchedGlobs.join(", ")}. Deliver one, or correct the path.`
      : undefined;
  const isOrdered = table.mergeStrategy === "latest" || (table.mergeStrategy === "events" && table.key.length > 0);

  const findPeriodError = (period: Period): string | undefined => {
    const partition = stored.partitions.get(period);
    const hasNoDeliveries = !slicesByPeriod.has(period);
    if (table.grain === "all" && hasNoDeliveries)
      return unknownPeriodError ?? unmatchedGlobError ?? "all its files have been retracted. Deliver a file.";
    // A file with unknown periods may belong to a period with no other file, or to one built while it was readable.
    if (!partition) return hasNoDeliveries ? unknownPeriodError : undefined;
    return partition.version.definitionHash !== table.definitionHash || (partition.rows > 0 && hasNoDeliveries)
      ? (unknownPeriodError ?? unmatchedGlobError)
      : undefined;
  };
  const fingerprintsByDelivery = new Map<Delivery, string>();
  const fingerprintSlice = ({ delivery }: DeliverySlice): string =>
    getOrCreate(
      fingerprintsByDelivery,
      delivery,
      () =>
        `${delivery.inputIndex} ${delivery.hash} ${table.mergeStrategy === "changes" ? delivery.path : ""}${getRevisionMarker(delivery)};`,
    );
  const fingerprintSlices = (slices: readonly DeliverySlice[]): string =>
    (isOrdered ? slices.map(fingerprintSlice) : slices.map(fingerprintSlice).sort(compareAscending)).join("") +
    fingerprintSupersessions(slices) +
    (table.mergeStrategy === "latest" ? fingerprintPartSets(slices) : "");
  return (period) => {
    const slices = slicesByPeriod.get(period) ?? [];
    const prefix = table.mergeStrategy === "changes" && period === table.start ? "first;" : "";
    const fingerprint =
      prefix +
      (slices.length === 1 && !slices[0]?.supersedes
        ? fingerprintSlice(assertDefined(slices[0], "delivery slice"))
        : fingerprintSlices(slices));
    // A corrupt copy without a profile may hold rows of any period, so no partition is computed without it.
    const isBlocked = tableError && stored.partitions.get(period)?.inputs !== computeInputsHash(period, fingerprint);
    const reason =
      errorsByPeriod.get(period) ?? (isBlocked ? `${tableError.path}: ${tableError.message}` : findPeriodError(period));
    return { read: createFingerprint(fingerprint, reason ? { state: "failed", reason } : undefined), inputRanges: [] };
  };
}

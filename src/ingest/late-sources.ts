// Finds the tenants and globs that a period waits for. Pure.

import type { SourceInput, SourceTable } from "../graph/types.ts";
import type { Period } from "../time/period.ts";
import { compareAscending, deduplicate, deduplicateBy, groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { formatNumber } from "../util/format.ts";
import { isArchived } from "./archived-inputs.ts";
import type { DatedDelivery } from "./deliveries.ts";
import { createTenantParser, formatTenant, hasField, isRetired, listOptionFields, type Tenant } from "./tenants.ts";

/** A source input, or one tenant of it. */
interface Source {
  readonly input: SourceInput;
  readonly tenant: Tenant;
}

export interface SourceWatermark extends Source {
  /** The hour up to which it has delivered. */
  readonly watermark: number;
}

/** The sources that have delivered for each day, in order of day. */
export type DumpSources = readonly (readonly [day: Period, sources: readonly Source[]])[];

const MAX_LISTED_TENANTS = 5;

/** Formats `sources` for a message, as in `landing/{region}/{ds}.csv for region=us`. */
export function formatSources(sources: readonly Source[]): string {
  const formatInput = ([glob, inputSources]: [string, Source[]]): string => {
    const labels = deduplicate(inputSources.map(({ tenant }) => formatTenant(tenant))).filter(Boolean);
    const overflowCount = labels.length - MAX_LISTED_TENANTS;
    const overflowText = overflowCount > 0 ? ` and ${formatNumber(overflowCount)} more` : "";
    return labels.length > 0 ? `${glob} for ${labels.slice(0, MAX_LISTED_TENANTS).join(", ")}${overflowText}` : glob;
  };
  return [...groupBy(sources, ({ input }) => input.glob)].map(formatInput).join(", ");
}

const listExpectedSources = (input: SourceInput): Source[] =>
  listOptionFields(isArchived(input) ? {} : input.options.expect)
    .map((field) => ({ input, tenant: [field] }))
    .filter(({ tenant }) => !isRetired(tenant, input.options));

const includesTenant = (tenant: Tenant, other: Tenant): boolean => other.every((field) => hasField(tenant, field));

/** Returns the watermark of each value in the `expect` option of `input`. */
export function listExpectedWatermarks(
  table: SourceTable,
  input: SourceInput,
  deliveries: readonly DatedDelivery[],
  getWatermark: (delivery: DatedDelivery) => number,
): SourceWatermark[] {
  const expectedSources = listExpectedSources(input);
  if (expectedSources.length === 0) return [];
  const parseTenant = createTenantParser(table, input);
  const delivered = [...groupBy(deliveries, ({ path }) => JSON.stringify(parseTenant(path))).values()].map((group) => ({
    tenant: parseTenant(assertDefined(group[0], "first delivery").path),
    watermark: group.reduce((maximum, delivery) => Math.max(maximum, getWatermark(delivery)), -Infinity),
  }));
  return expectedSources.map((source) => ({
    ...source,
    watermark: delivered
      .filter(({ tenant }) => includesTenant(tenant, source.tenant))
      .reduce((maximum, { watermark }) => Math.max(maximum, watermark), -Infinity),
  }));
}

/** `deliveriesByInput` has the active deliveries of each input. The result is empty unless `table` is a daily dump. */
export function listDumpSources(
  table: SourceTable,
  deliveriesByInput: readonly (readonly DatedDelivery[])[],
): DumpSources {
  if (table.mergeStrategy !== "dump" || table.grain === "all") return [];
  const sources = table.sourceInputs.flatMap((input, inputIndex) => {
    const parseTenant = createTenantParser(table, input);
    return (deliveriesByInput[inputIndex] ?? []).flatMap(({ day, path }) =>
      day === undefined || day < table.start ? [] : [{ day, input, tenant: parseTenant(path) }],
    );
  });
  const hasOneSource =
    table.sourceInputs.length === 1 && sources.every(({ input, tenant }) => !input.options.expect && !tenant.length);
  return hasOneSource ? [] : [...groupBy(sources, ({ day }) => day)].sort(([a], [b]) => compareAscending(a, b));
}

/** A tenant may move to another glob, so only a source without one is identified by its glob. */
const getSourceKey = ({ input, tenant }: Source): string => (tenant.length > 0 ? JSON.stringify(tenant) : input.glob);

/** Returns the sources in `required` that are not among those `delivered`. */
function findMissingSources(required: readonly Source[], delivered: readonly Source[]): Source[] {
  const deliveredKeys = new Set(delivered.map(getSourceKey));
  // A dump that has no glob in common with the previous one has moved.
  const hasMoved = !required.some(({ input }) => delivered.some((source) => source.input === input));
  return required.filter((source) => {
    const { input, tenant } = source;
    if (deliveredKeys.has(getSourceKey(source)) || isArchived(input) || isRetired(tenant, input.options)) return false;
    return tenant.length > 0
      ? !delivered.some((other) => includesTenant(other.tenant, tenant))
      : !hasMoved && !delivered.some((other) => other.input === input);
  });
}

function formatIncompleteReason(missing: readonly Source[]): string {
  const [name, value] = missing[0]?.tenant.at(-1) ?? [];
  const option = name ? `retired: { ${name}: [${JSON.stringify(value)}] }` : "archived: true";
  return `nothing has arrived in ${formatSources(missing)}. If it has ended, set ${option} on the source`;
}

/**
 * Returns the reason for each day whose dump lacks a source that is expected, or that the previous dump had. A day for
 * which `isAccepted` is true is complete with the sources that it has.
 */
export function findIncompleteDumps(
  table: SourceTable,
  dumpSources: DumpSources,
  isAccepted: (day: Period) => boolean,
): Map<Period, string> {
  const expectedSources = table.sourceInputs.flatMap(listExpectedSources);
  const reasonsByDay = new Map<Period, string>();
  let previousSources: readonly Source[] = [];
  for (const [day, sources] of dumpSources) {
    const required = deduplicateBy([...expectedSources, ...previousSources], getSourceKey);
    const missing = isAccepted(day) ? [] : findMissingSources(required, sources);
    if (missing.length > 0) reasonsByDay.set(day, formatIncompleteReason(missing));
    previousSources = missing.length > 0 ? [...required, ...sources] : sources;
  }
  return reasonsByDay;
}

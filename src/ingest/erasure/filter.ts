// Removes erased records from deliveries: from the raw copy if possible, and otherwise on each read.

import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import type { Graph, SourceTable } from "../../graph/types.ts";
import { type DeliveryEntry, getContentHash, type LedgerEntry, listErasures } from "../../lake/ledger.ts";
import { encodeErasedValue, encodeTombstone } from "../../lake/ledger-codec.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import { deduplicateBy, getOrCreate } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import { hashJson } from "../../util/hash.ts";
import type { Services } from "../context.ts";
import type { DeliveryContent } from "../delivery-content.ts";
import { type ResolvedInput, resolveInputs } from "../discover/resolve-inputs.ts";
import { getFileSpec } from "../file-spec.ts";
import { buildValidationCases } from "../load/assign-period.ts";
import { createPathKeyFunction, extendContentHash, restoreLedgerHash } from "../path-identity.ts";
import { getRowIdentity } from "../supersession/resolve-identity.ts";
import type { RedactionSpec } from "./redact.ts";
import type { RowVersioning } from "./row-tombstones.ts";
import { type ResolvedTargets, TargetResolver } from "./targets.ts";
import { getAssignmentKey, mergeTombstones, omitAssignmentMarkers, type PeriodAssignment } from "./tombstones.ts";
import { createUnreadPartsSpec } from "./unread/spec.ts";

/** Returns undefined unless a column determines the period: only then can rows make a delivery supersede another. */
export function getPeriodAssignment({
  periodSource,
  grain,
  mergeStrategy,
  order,
  holdsRejects,
}: SourceTable): PeriodAssignment | undefined {
  if (periodSource.by !== "column" || holdsRejects) return undefined;
  return { grain, time: periodSource.column, order: mergeStrategy === "latest" ? order : [] };
}

function listPeriodAssignments(table: SourceTable, spec: FileSpec): RedactionSpec["periodAssignments"] {
  const assignment = getPeriodAssignment(table);
  return assignment ? [{ spec, ...assignment }] : [];
}

/** Lists how those of `readers` that keep one version of a row across periods identify it. */
export function listRowVersionings(
  readers: readonly (ResolvedInput & { readonly inputIndex: number; readonly spec: FileSpec })[],
  ledger: readonly LedgerEntry[],
  newCursor?: object,
): RowVersioning[] {
  return readers.flatMap((reader) => {
    const { table, inputIndex, spec } = reader;
    const rowIdentity = table.mergeStrategy === "events" && getRowIdentity(reader, inputIndex, ledger, newCursor);
    const { key, order } = table;
    return rowIdentity ? [{ spec, rowIdentity, key, order, validationCases: buildValidationCases(table) }] : [];
  });
}

/** Returns the tombstones that apply to `table`. None applies to a source file that is read without redaction. */
export function selectTombstones(
  table: SourceTable,
  { raw, redaction }: Partial<DeliveryContent>,
  tombstones: DeliveryEntry["tombstones"],
) {
  const assignment = tombstones && (raw || redaction) && getPeriodAssignment(table);
  if (!assignment) return undefined;
  return mergeTombstones(
    omitAssignmentMarkers(tombstones).filter(({ by, identity }) =>
      identity ? table.mergeStrategy === "events" : by === getAssignmentKey(assignment),
    ),
  );
}

/** Lists every source input of the project, with the specification for reading its files. */
export const listInputReaders = (services: Services<"getDeclaration" | "timezone">, { tables }: Graph) =>
  tables.flatMap((table) =>
    table.kind === "source"
      ? resolveInputs(services, table).map((input, inputIndex) => {
          const spec = getFileSpec(services, table, inputIndex);
          return {
            ...input,
            inputIndex,
            spec,
            periodAssignments: listPeriodAssignments(table, spec),
            match: parsePathPattern(input.glob).match,
          };
        })
      : [],
  );

export type SourceReader = ReturnType<typeof listInputReaders>[number];

/** Returns a function that lists, once, the inputs of the tables that users define. */
export const createReaderLister = (services: Services<"getDeclaration" | "timezone">, graph: Graph) =>
  createLazy(() => listInputReaders(services, graph).filter(({ table }) => !table.holdsRejects));

export type RedactionResolver = (file: Pick<DeliveryEntry, "path" | "hash" | "cursor">) => RedactionSpec | undefined;

/** Returns a function that gives the redaction that a delivered file needs, or undefined if it needs none. */
export function createRedactionResolver(
  services: Services<"getDeclaration" | "timezone">,
  graph: Graph,
  ledger: readonly LedgerEntry[],
): RedactionResolver {
  const erasures = listErasures(ledger);
  if (erasures.length === 0) return () => undefined;
  const getReaders = createReaderLister(services, graph);
  const resolver = new TargetResolver(erasures, ledger, getReaders);
  return (file) => {
    const readers = getReaders().filter(({ match }) => match(file.path));
    const { targets } = resolver.resolveTargets(readers, file);
    const periodAssignments = readers.flatMap((reader) => reader.periodAssignments);
    const unreadParts = createUnreadPartsSpec(erasures, file.path, readers, targets);
    if (targets.length === 0 && !unreadParts) return undefined;
    return {
      targets,
      periodAssignments,
      rowVersionings: listRowVersionings(readers, ledger, file.cursor),
      unreadParts,
    };
  };
}

/**
 * Returns a function that serializes the values that any input or erasure reads from a path. What an erasure removes
 * from a file depends on them, so equal bytes share a redacted copy only if their paths have equal keys.
 */
export function createRedactionKeyFunction(graph: Graph, ledger: readonly LedgerEntry[]): (path: string) => string {
  const erasures = listErasures(ledger);
  if (erasures.length === 0) return () => "";
  const inputSpecs = graph.tables.flatMap((table) =>
    table.kind === "source" ? table.sourceInputs.map(({ glob }) => ({ glob, columns: table.reads })) : [],
  );
  const specs = deduplicateBy(
    [...inputSpecs, ...erasures.flatMap(({ sources = [] }) => sources)],
    ({ glob, columns }) => JSON.stringify([glob, columns]),
  );
  const keyFunctions = specs.map(createPathKeyFunction);
  return (path) => keyFunctions.map((getPathKey) => getPathKey(path)).join("");
}

/**
 * Returns a function that gives the content that an input reads for a delivery. It is redacted on read if the lake has
 * no raw copy, or if the copy was not searched in the field that the input reads.
 */
export function createContentResolver(
  services: Services<"timezone">,
  input: ResolvedInput,
  inputIndex: number,
  ledger: readonly LedgerEntry[],
  getProjectReaders: () => readonly SourceReader[],
) {
  const { table, glob } = input;
  const resolver = new TargetResolver(listErasures(ledger), ledger, getProjectReaders);
  const spec = getFileSpec(services, table, inputIndex);
  const readers = [{ table, glob, spec }];
  const periodAssignments = listPeriodAssignments(table, spec);
  const getRowVersionings = createLazy(() => listRowVersionings([{ ...input, inputIndex, spec }], ledger));
  const fingerprints = new Map<ResolvedTargets, string>();
  const getPathKey = createPathKeyFunction(spec);
  const resolveContent = (delivery: DeliveryEntry): DeliveryContent => {
    const { path, raw } = delivery;
    const hash = getContentHash(delivery);
    const resolved = resolver.resolveTargets(readers, delivery);
    const { targets } = resolved;
    const redaction = resolved.isClean(delivery)
      ? undefined
      : { targets, periodAssignments, rowVersionings: getRowVersionings(), hash };
    const tombstones = selectTombstones(table, { raw, redaction }, delivery.tombstones);
    // Two deliveries that were redacted to the same bytes may cover different periods.
    const hashWithTombstones = tombstones ? hashJson([hash, tombstones.map(encodeTombstone)]) : hash;
    if (!redaction) return { path, raw, tombstones, hash: hashWithTombstones };
    const fingerprint = getOrCreate(fingerprints, resolved, () =>
      hashJson(targets.flatMap(({ erased }) => erased.map(encodeErasedValue))),
    );
    return { path, raw, tombstones, hash: hashJson([hashWithTombstones, fingerprint]), redaction };
  };
  return (delivery: DeliveryEntry): DeliveryContent =>
    extendContentHash(resolveContent(restoreLedgerHash(delivery)), getPathKey(delivery.path));
}

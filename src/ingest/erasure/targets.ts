// Resolves the columns that erasures apply to. An erasure follows its source field, whatever a table calls it.

import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import { isSameName } from "../../graph/columns.ts";
import { getOwnerName, type SourceColumn } from "../../graph/types.ts";
import type { ErasureSource } from "../../lake/erasure-source.ts";
import {
  type DeliveryEntry,
  type ErasedValue,
  type Erasure,
  type LedgerEntry,
  wasRedacted,
} from "../../lake/ledger.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import { normalizeFieldName } from "../../readers/match.ts";
import { deduplicateBy, getOrCreate, groupBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { computeHash } from "../../util/hash.ts";
import { isNamed } from "./matcher.ts";
import { hashSelection, type InputReader, isPositional } from "./source.ts";

/** One way to read a file, and the values to remove. Each value's `column` is a column of `spec`. */
export interface RedactionTarget {
  readonly spec: FileSpec;
  readonly erased: readonly ErasedValue[];
  /** Set if no table declares the field any longer. It is the error for a file that lacks the field. */
  readonly missingFieldError?: string | undefined;
  /** Set if the erased column cannot be read from any file. */
  readonly error?: string | undefined;
}

/** The raw copies that are known to lack some erased values: those that match `globs` and are not later than `until`. */
interface CleanCopies {
  readonly globs: readonly string[];
  readonly until?: string | undefined;
}

export interface ResolvedTargets {
  readonly targets: readonly RedactionTarget[];
  /** Returns true if the delivery's raw copy is known to contain no record that `targets` would remove. */
  isClean(delivery: DeliveryEntry): boolean;
}

type ColumnMatch = CleanCopies & Omit<RedactionTarget, "erased"> & { readonly value: ErasedValue };
type FileIdentity = Pick<DeliveryEntry, "path" | "hash">;

/** A smaller file may be only a header. */
const MIN_RECORDS_BYTES = 4096;

/** Returns true if the delivery is known to have records. Unrelated sources may deliver equal files that have none. */
export const hasRecords = (delivery: DeliveryEntry): boolean =>
  wasRedacted(delivery) || delivery.tombstones !== undefined || delivery.bytes >= MIN_RECORDS_BYTES;

const NO_TARGETS: ResolvedTargets = { targets: [], isClean: () => true };

/** Returns true if the name alone does not say what it identifies, so that it has another meaning in other files. */
export const isGenericName = (name: string): boolean => normalizeFieldName(name) === "id";

const hasAnyField = (column: SourceColumn, fields: readonly string[]): boolean =>
  column.fields.some((field) => fields.some((other) => normalizeFieldName(other) === normalizeFieldName(field)));

/** An erasure of release 0.1.0 has only globs. Its field is taken to have the column's name. */
function listSources({ sources = [], globs, column, hashes }: Erasure): ErasureSource[] {
  const type = assertDefined(Object.keys(hashes)[0], "type of the erased value");
  const columns = [{ name: column, type, fields: [column], optional: true, formats: [] }];
  const undescribedGlobs = globs.filter((glob) => !sources.some((source) => source.glob === glob));
  return [...sources, ...undescribedGlobs.map((glob) => ({ glob, column, columns }))];
}

/** Returns true if `column` of `spec` has the values that `source` had, given that both read the same records. */
function readsSameField(spec: FileSpec, column: SourceColumn, source: ErasureSource): boolean {
  const sourceIndex = source.columns.findIndex(isNamed(source.column));
  const sourceColumn = assertDefined(source.columns[sourceIndex], "erased column");
  if (source.sqlHash) return column.sql !== undefined && computeHash(column.sql) === source.sqlHash;
  if (sourceColumn.sql !== undefined) return column.sql === sourceColumn.sql;
  if (!isPositional(source) || !isPositional(spec))
    return hasAnyField(column, sourceColumn.fields) && (column.occurrence ?? 1) === (sourceColumn.occurrence ?? 1);
  const hasSameLayout = spec.columns.length === source.columns.length && column.type === sourceColumn.type;
  return hasSameLayout && spec.columns.indexOf(column) === sourceIndex;
}

/** Returns true if `column` has the name `name`, or reads a field of that name that is not generic. */
export const matchesName = (column: SourceColumn, name: string): boolean =>
  isSameName(column.name, name) || (!isGenericName(name) && hasAnyField(column, [name]));

/** Says how to declare the erased column of `source` again. */
function describeLostColumn(source: ErasureSource): string {
  const { name, fields, sql } = assertDefined(source.columns.find(isNamed(source.column)), "erased column");
  const problem = `a value was erased from the column "${name}", which no table over ${source.glob} has any longer`;
  if (sql !== undefined || isPositional(source))
    return `${problem}. Declare a column "${name}" again, with the same values.`;
  return `${problem}, and this file has no field "${fields[0]}". If the field was renamed, add "${fields[0]}" to the \`field\` list of the column that reads it now. If it was removed, declare "${name}" again with optional: true.`;
}

/** Resolves erasures against the project's source inputs. */
export class TargetResolver {
  readonly #erasures: readonly { readonly erasure: Erasure; readonly sources: readonly ErasureSource[] }[];
  /** Equal sources are one object, so the work for each file does not grow with the number of erasures. */
  readonly #sources: readonly ErasureSource[];
  readonly #deliveries: readonly DeliveryEntry[];
  readonly #patterns = new Map<string, ReturnType<typeof parsePathPattern>>();
  readonly #hashesByGlob = new Map<string, { all: Set<string>; withRecords: Set<string> }>();
  readonly #relatedSources = new Map<InputReader, ErasureSource[]>();
  readonly #readerIds = new Map<InputReader, number>();
  readonly #results = new Map<string, ResolvedTargets>();

  readonly #getProjectReaders: (() => readonly InputReader[]) | undefined;

  /** With `getProjectReaders`, a file is an error if it lacks an erased field that none of those readers declares. */
  constructor(
    erasures: readonly Erasure[],
    ledger: readonly LedgerEntry[],
    getProjectReaders?: () => readonly InputReader[],
  ) {
    this.#getProjectReaders = getProjectReaders;
    const sourcesByJson = new Map<string, ErasureSource>();
    const intern = (source: ErasureSource) => getOrCreate(sourcesByJson, JSON.stringify(source), () => source);
    this.#erasures = erasures.map((erasure) => ({ erasure, sources: listSources(erasure).map(intern) }));
    this.#sources = [...sourcesByJson.values()];
    this.#deliveries = erasures.length > 0 ? ledger.filter((entry) => entry.kind === "delivery") : [];
  }

  /** Returns what must be removed from `file`, which `readers` read. Without `file`, from any file that they read. */
  resolveTargets(readers: readonly InputReader[], file?: FileIdentity): ResolvedTargets {
    if (this.#erasures.length === 0) return NO_TARGETS;
    const fileSources = this.#sources.filter(({ glob }) =>
      file
        ? this.#matchesGlob(glob, file.path) || this.#getHashes(glob).all.has(file.hash)
        : readers.some((reader) => this.#hasCommonContent(reader.glob, glob, "all")),
    );
    const cacheKey = JSON.stringify([
      readers.map((reader) => getOrCreate(this.#readerIds, reader, () => this.#readerIds.size)),
      fileSources.map((source) => this.#sources.indexOf(source)),
    ]);
    return getOrCreate(this.#results, cacheKey, () =>
      this.#groupMatches(
        this.#erasures.flatMap(({ erasure, sources }) => this.#matchColumns(erasure, sources, readers, fileSources)),
      ),
    );
  }

  #matchColumns(
    erasure: Erasure,
    sources: readonly ErasureSource[],
    readers: readonly InputReader[],
    fileSources: readonly ErasureSource[],
  ): ColumnMatch[] {
    const { salt, hashes } = erasure;
    const matches: ColumnMatch[] = [];
    const declaredSources = new Set<ErasureSource>();
    const fallbackSpecs = new Map<ErasureSource, FileSpec>();
    // Release 0.1.0 redacted a later delivery only if a table still had a column of the erased name.
    const getUntil = (isByName: boolean) => (erasure.sources || isByName ? undefined : erasure.at);
    for (const reader of readers) {
      const { spec } = reader;
      const selectsSameRecords = (source: ErasureSource) => hashSelection(source) === hashSelection(spec);
      const isRelated = (source: ErasureSource) => this.#listRelatedSources(reader).includes(source);
      const isNameInScope =
        !erasure.scoped ||
        sources.some(({ table, column }) => table === getOwnerName(reader.table) && isSameName(column, erasure.column));
      for (const column of spec.columns) {
        const sameFieldSources = sources.filter((source) => readsSameField(spec, column, source));
        const followedSources = sameFieldSources.filter(
          (source) => isRelated(source) || (fileSources.includes(source) && selectsSameRecords(source)),
        );
        const isByName = isSameName(column.name, erasure.column);
        if (followedSources.length === 0 && !(isNameInScope && matchesName(column, erasure.column))) continue;
        const searchedSources = isByName && !erasure.sources ? sources : sameFieldSources.filter(selectsSameRecords);
        const namedSources = isByName ? sources.filter(selectsSameRecords) : [];
        for (const source of [...followedSources, ...searchedSources, ...namedSources]) declaredSources.add(source);
        const value = { column: isByName ? erasure.column : column.name, salt, hashes };
        matches.push({ spec, value, globs: searchedSources.map(({ glob }) => glob), until: getUntil(isByName) });
      }
      for (const source of sources.filter((source) => fileSources.includes(source) || isRelated(source))) {
        const { columns, selectionHash, stream } = source;
        // Options that were not stored are taken from a reader of the same records.
        const options = selectionHash && selectsSameRecords(source) ? spec.options : (source.options ?? spec.options);
        if (source.options || (selectsSameRecords(source) && !isPositional(spec) && !spec.stream))
          fallbackSpecs.set(source, { columns, options, glob: source.glob, timezone: spec.timezone, stream });
      }
    }
    for (const [source, spec] of fallbackSpecs) {
      if (declaredSources.has(source)) continue;
      const { column, ...target } = this.#resolveUndeclared(source, spec, readers);
      matches.push({ ...target, value: { column, salt, hashes }, globs: [source.glob], until: getUntil(false) });
    }
    return matches;
  }

  /**
   * Returns how to read a field that `readers` do not declare: as another table over the same files does, or else with
   * `storedSpec`, as it was read when the erasure was recorded.
   */
  #resolveUndeclared(source: ErasureSource, storedSpec: FileSpec, readers: readonly InputReader[]) {
    const globs = [source.glob, ...readers.map(({ glob }) => glob)];
    for (const { glob, spec } of this.#getProjectReaders?.() ?? []) {
      // Release 0.1.0 recorded no options, so any selection may be the one that had the column.
      if (!globs.includes(glob) || (source.options && hashSelection(spec) !== hashSelection(source))) continue;
      const column =
        spec.columns.find((other) => readsSameField(spec, other, source)) ?? spec.columns.find(isNamed(source.column));
      if (column) return { spec, column: column.name };
    }
    const isIncomplete = source.sqlHash !== undefined || hashSelection(storedSpec) !== hashSelection(source);
    return {
      spec: storedSpec,
      column: source.column,
      missingFieldError: this.#getProjectReaders && !source.undeclared ? describeLostColumn(source) : undefined,
      error: isIncomplete
        ? `a value was erased from the column "${source.column}" of "${source.table}", whose definition had an environment value and was not stored. Declare that column over ${source.glob} again.`
        : undefined,
    };
  }

  #groupMatches(matches: readonly ColumnMatch[]): ResolvedTargets {
    const groups = groupBy(matches, ({ spec, missingFieldError, error }) =>
      JSON.stringify([spec, missingFieldError, error]),
    );
    const targets = [...groups.values()].map((specMatches) => {
      const { spec, missingFieldError, error } = assertDefined(specMatches[0], "column match");
      return { spec, missingFieldError, error, erased: deduplicateBy(specMatches.map(({ value }) => value)) };
    });
    const conditions = deduplicateBy<CleanCopies>(matches.map(({ globs, until }) => ({ globs, until })));
    const isClean = ({ raw, path, at }: DeliveryEntry): boolean =>
      conditions.every(
        ({ globs, until = at }) => raw && at <= until && globs.some((glob) => this.#matchesGlob(glob, path)),
      );
    return { targets, isClean };
  }

  /** Lists the sources whose records `reader` reads: it has the same table or glob, or their files have moved to it. */
  #listRelatedSources(reader: InputReader): ErasureSource[] {
    return getOrCreate(this.#relatedSources, reader, () =>
      this.#sources.filter(
        (source) =>
          source.table === getOwnerName(reader.table) ||
          (hashSelection(source) === hashSelection(reader.spec) &&
            this.#hasCommonContent(reader.glob, source.glob, "withRecords")),
      ),
    );
  }

  #hasCommonContent(glob: string, sourceGlob: string, subset: "all" | "withRecords"): boolean {
    if (glob === sourceGlob) return true;
    const hashes = this.#getHashes(glob).all;
    return [...this.#getHashes(sourceGlob)[subset]].some((hash) => hashes.has(hash));
  }

  #getHashes(glob: string) {
    return getOrCreate(this.#hashesByGlob, glob, () => {
      const deliveries = this.#deliveries.filter(({ path }) => this.#matchesGlob(glob, path));
      return {
        all: new Set(deliveries.map(({ hash }) => hash)),
        withRecords: new Set(deliveries.filter(hasRecords).map(({ hash }) => hash)),
      };
    });
  }

  #matchesGlob(glob: string, path: string): boolean {
    return Boolean(getOrCreate(this.#patterns, glob, () => parsePathPattern(glob)).match(path));
  }
}

import { setImmediate } from "node:timers/promises";
import type { Engine } from "../engine/engine.ts";
import { FILE_INDEX, RECORD_NUMBER } from "../sql/internal-names.ts";
import { buildIntegerLookupSql, formatFileList } from "../sql/quote.ts";
import { createTempPath } from "../storage/temp-directory.ts";
import { deduplicate, getOrCreate, groupBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../util/errors.ts";
import { writeChunksToFile } from "../util/file-write.ts";
import { hashJson } from "../util/hash.ts";
import { decodeBinaryFields } from "./avro/binary.ts";
import { scanCsv } from "./csv/csv.ts";
import type { FileSpec, LocalFile } from "./file-spec.ts";
import { type FileSignature, inspectFile, readSignature } from "./inspect.ts";
import { ConcatenatedJsonError } from "./json/concatenated.ts";
import { scanJson } from "./json/json-scan.ts";
import {
  type FileLayout,
  type InspectedFile,
  type Inspection,
  listFileColumns,
  type Scan,
  type TextLayout,
} from "./layout.ts";
import { encodeLayout } from "./layout-codec.ts";
import { MAX_LINE_SIZE, scanCopies, writeNormalizedCopy } from "./normalize.ts";
import { inspectParquet, needsUnannotatedCopy, readParquetSchemas, scanParquet } from "./parquet/parquet.ts";
import { writeUnannotatedCopy } from "./parquet/wide-decimals.ts";
import { createPathValueReader, resolvePathColumns } from "./path-columns.ts";
import { readRawRecords } from "./raw-records.ts";
import { formatRecordLocation, readRecords } from "./records.ts";
import { type ScanGroup, selectRows } from "./select.ts";
import { extractMembers } from "./zip/members.ts";
import { getMemberIndex, getMemberOrdinal, MEMBER_ORDINAL_STRIDE } from "./zip/ordinals.ts";

/** The number of files open at once. The work is mostly parsing, on one thread. */
const FILE_CONCURRENCY = 4;

async function catchDataError<T>(callback: () => T | Promise<T>): Promise<T | { problem: string }> {
  try {
    return await callback();
  } catch (error) {
    if (hasErrorKind(error, "data")) return { problem: error.message };
    throw error;
  }
}

/** Caches the result of `create`. A failure such as a full disk may be transient, so it is not cached. */
function cacheSuccess<T>(cache: Map<string, Promise<T>>, key: string, create: () => Promise<T>): Promise<T> {
  return getOrCreate(cache, key, () =>
    create().catch((error) => {
      cache.delete(key);
      throw error;
    }),
  );
}

/** Reads input files as typed rows. DuckDB scans a well-formed file directly, and any other through a normalized copy. */
export class FileReader {
  readonly #engine: Engine;
  readonly #tempDirectory: string;
  readonly #copies = new Map<string, Promise<string>>();
  readonly #members = new Map<string, Promise<LocalFile[] | undefined>>();

  /** `tempDirectory` receives the normalized copies and the members of archives. The caller deletes it. */
  constructor(engine: Engine, tempDirectory: string) {
    this.#engine = engine;
    this.#tempDirectory = tempDirectory;
  }

  /**
   * Returns one result per file, normally from its head or footer alone. If scanning a file raises a data error, call
   * again with `fullScan`, which reads the whole file and returns either a layout that scans or a `problem`.
   */
  async inspect(files: readonly LocalFile[], spec: FileSpec, fullScan = false): Promise<Inspection[]> {
    const readPathValues = createPathValueReader(spec);
    const resolveSpec = (file: LocalFile): FileSpec => resolvePathColumns(spec, readPathValues(file));
    const inspections = await mapConcurrently(files, FILE_CONCURRENCY, async (file) => {
      // Reading a head is synchronous, so yield to let other tables' statements proceed.
      await setImmediate();
      return catchDataError(() => this.#inspectFile(file, spec, resolveSpec, fullScan));
    });
    const paths = files.filter((_, index) => inspections[index] === "parquet").map((file) => file.local);
    const schemas = (await readParquetSchemas(this.#engine, paths, fullScan)).values();
    return mapConcurrently([...inspections.entries()], 1, async ([index, inspection]) => {
      if (inspection !== "parquet") return inspection;
      const schema = assertDefined(schemas.next().value, "Parquet schema");
      return typeof schema === "string"
        ? { problem: schema }
        : catchDataError(() => inspectParquet(schema, resolveSpec(assertDefined(files[index], "inspected file"))));
    });
  }

  /**
   * Builds one SELECT of the spec's columns; `__file`, an index into `files`; `__bad`, the row's error message, if any;
   * and if `includeOrdinals`, `__row`, the record's ordinal in its file.
   */
  async select(files: readonly InspectedFile[], spec: FileSpec, includeOrdinals: boolean): Promise<string> {
    const parts: (InspectedFile<FileLayout> & { fileIndex: number; memberIndex: number })[] = [];
    for (const [fileIndex, file] of files.entries())
      for (const [memberIndex, part] of (await this.#listParts(file, spec)).entries())
        parts.push({ ...part, fileIndex, memberIndex });
    const indexedFiles = parts.map((part, index) => ({ ...part, index }));
    const scanGroups: ScanGroup[] = [];
    for (const group of groupBy(indexedFiles, ({ layout }) => JSON.stringify(encodeLayout(layout))).values()) {
      const { layout } = assertDefined(group[0], "first file of the group");
      if (layout.format === "empty") continue;
      const localeFormat = layout.format === "parquet" ? undefined : layout.localeFormat;
      scanGroups.push({
        scan: await this.#buildScan(group, layout, spec),
        localeFormat,
        files: group.map(({ index }) => index),
      });
    }
    const rowsSql = await selectRows(
      this.#engine,
      scanGroups,
      spec,
      includeOrdinals,
      parts.map(createPathValueReader(spec)),
    );
    if (parts.every(({ fileIndex }, index) => fileIndex === index)) return rowsSql;
    const buildLookupSql = (key: "fileIndex" | "memberIndex"): string =>
      buildIntegerLookupSql(
        parts.map((part) => part[key]),
        FILE_INDEX,
      );
    const ordinalSql = `${RECORD_NUMBER} + ${buildLookupSql("memberIndex")} * ${MEMBER_ORDINAL_STRIDE} AS ${RECORD_NUMBER}`;
    const replacements = [`${buildLookupSql("fileIndex")} AS ${FILE_INDEX}`, ...(includeOrdinals ? [ordinalSql] : [])];
    return `SELECT * REPLACE (${replacements}) FROM (${rowsSql})`;
  }

  /** Returns the locations of the records with `ordinals`, for messages: "line 7", "row 7" or "a.csv record 7". */
  async locate(file: InspectedFile, spec: FileSpec, ordinals: readonly number[]): Promise<string[]> {
    const { format } = file.layout;
    if (format === "empty" || format === "parquet") return ordinals.map((ordinal) => `row ${ordinal}`);
    const locations = new Map<number, string>();
    await catchDataError(async () => {
      for await (const { ordinal, lineNumber, part } of this.#readRawRecords(file, spec, ordinals)) {
        const location =
          "localeFormat" in part.layout ? formatRecordLocation(part.layout, lineNumber) : `row ${lineNumber}`;
        locations.set(ordinal, format === "zip" ? `${part.name} ${location}` : location);
      }
    });
    return ordinals.map((ordinal) => locations.get(ordinal) ?? `record ${getMemberOrdinal(ordinal)}`);
  }

  /** Returns the data files of a zip archive as temporary files, or undefined for a workbook. */
  async extractMembers(file: LocalFile, { members: glob }: FileSpec["options"]): Promise<LocalFile[] | undefined> {
    const key = hashJson([file.hash, glob]);
    const members = await cacheSuccess(this.#members, key, () => extractMembers(file, glob, this.#tempDirectory));
    return members?.map((member) => ({ ...member, archiveName: file.name }));
  }

  /** Builds a SELECT of `__file`, `__row`, `line` and `record`, for the records whose ordinals are in each `rows`. */
  async quote(files: readonly (InspectedFile & { spec: FileSpec; rows: readonly number[] })[]): Promise<string> {
    const recordsByFile = files.map((file) => this.#readRawRecords(file, file.spec, file.rows));
    async function* generateLines(): AsyncGenerator<string> {
      for (const [index, records] of recordsByFile.entries()) {
        for await (const { ordinal, lineNumber, text } of records) {
          yield `${JSON.stringify({ [FILE_INDEX]: index, [RECORD_NUMBER]: ordinal, line: lineNumber, record: text })}\n`;
        }
      }
    }
    const path = this.#allocateCopyPath();
    await writeChunksToFile(path, generateLines());
    return `FROM read_json(${formatFileList([path])}, hive_partitioning = false, format = 'newline_delimited', records = true,
      maximum_object_size = ${MAX_LINE_SIZE}, columns = {${FILE_INDEX}: 'INTEGER', ${RECORD_NUMBER}: 'BIGINT', line: 'BIGINT', record: 'VARCHAR'})`;
  }

  #allocateCopyPath(): string {
    return `${createTempPath(this.#tempDirectory)}.jsonl`;
  }

  /** Lists the members of an archive, or else the file itself. */
  async #listParts(file: InspectedFile, spec: FileSpec): Promise<InspectedFile<FileLayout>[]> {
    const { layout } = file;
    if (layout.format !== "zip") return [{ ...file, layout }];
    const members = assertDefined(await this.extractMembers(file, spec.options), "members of the archive");
    return members.map((member, index) => ({
      ...member,
      layout: assertDefined(layout.members[index], "member layout"),
    }));
  }

  async *#readRawRecords(file: InspectedFile, spec: FileSpec, ordinals: readonly number[]) {
    const ordinalsByPart = groupBy(ordinals, file.layout.format === "zip" ? getMemberIndex : () => 0);
    for (const [index, part] of (await this.#listParts(file, spec)).entries()) {
      const offset = index * MEMBER_ORDINAL_STRIDE;
      const partOrdinals = (ordinalsByPart.get(index) ?? []).map((ordinal) => ordinal - offset);
      for await (const record of readRawRecords(this.#engine, part, spec, partOrdinals, this.#tempDirectory))
        yield { ...record, ordinal: record.ordinal + offset, part };
    }
  }

  async #inspectFile(
    file: LocalFile,
    spec: FileSpec,
    resolveSpec: (file: LocalFile) => FileSpec,
    fullScan: boolean,
  ): Promise<Inspection | "parquet"> {
    const signature = await readSignature(file.local);
    const members = signature.container === "zip" && (await this.extractMembers(file, spec.options));
    if (members) return this.#inspectMembers(members, spec, fullScan);
    const fileSpec = resolveSpec(file);
    return this.#inspectContent(file, signature, fileSpec, fullScan, false).catch((error) =>
      error instanceof ConcatenatedJsonError
        ? this.#inspectContent(file, signature, fileSpec, fullScan, true)
        : Promise.reject(error),
    );
  }

  async #inspectContent(
    file: LocalFile,
    signature: FileSignature,
    spec: FileSpec,
    fullScan: boolean,
    isConcatenated: boolean,
  ): Promise<Inspection | "parquet"> {
    const inspection = await inspectFile(file, signature, spec, isConcatenated);
    if (!fullScan || inspection === "parquet" || !("layout" in inspection && "localeFormat" in inspection.layout))
      return inspection;
    const layout = { ...inspection.layout, direct: undefined };
    await this.#getNormalizedCopy(file, layout, spec);
    return { ...inspection, layout };
  }

  async #inspectMembers(members: readonly LocalFile[], spec: FileSpec, fullScan: boolean): Promise<Inspection> {
    const [layouts, undeclared]: [FileLayout[], string[]] = [[], []];
    for (const [index, inspection] of (await this.inspect(members, spec, fullScan)).entries()) {
      if ("problem" in inspection) {
        const hint = members.length > 1 ? " To read only some files of the archive, set `members`." : "";
        return { problem: `${members[index]?.name}: ${inspection.problem}${hint}` };
      }
      // `extractMembers` rejects an archive inside another.
      layouts.push(inspection.layout as FileLayout);
      undeclared.push(...inspection.undeclared);
    }
    return { layout: { format: "zip", members: layouts }, undeclared: deduplicate(undeclared) };
  }

  async #buildScan(
    files: readonly LocalFile[],
    layout: Exclude<FileLayout, { format: "empty" }>,
    spec: FileSpec,
  ): Promise<Scan> {
    const paths = files.map((file) => file.local);
    if (layout.format === "parquet") {
      if (!needsUnannotatedCopy(layout)) return scanParquet(paths, layout);
      return scanParquet(
        await mapConcurrently(files, FILE_CONCURRENCY, (file) => this.#getUnannotatedCopy(file)),
        layout,
      );
    }
    if (layout.format === "csv" && layout.direct) return scanCsv(paths, layout, spec);
    if (layout.format === "json" && layout.direct) return scanJson(paths, layout, layout.direct.numeric, spec);
    const scan = scanCopies(
      await mapConcurrently(files, FILE_CONCURRENCY, (file) => this.#getNormalizedCopy(file, layout, spec)),
      spec,
    );
    return layout.format === "json" && layout.framing === "avro"
      ? decodeBinaryFields(scan, listFileColumns(spec))
      : scan;
  }

  #getUnannotatedCopy(file: LocalFile): Promise<string> {
    return cacheSuccess(this.#copies, file.hash, async () => {
      const path = createTempPath(this.#tempDirectory);
      await writeUnannotatedCopy(file.local, path);
      return path;
    });
  }

  #getNormalizedCopy(file: LocalFile, layout: TextLayout, spec: FileSpec): Promise<string> {
    const key = hashJson([file.hash, encodeLayout(layout), spec]);
    return cacheSuccess(this.#copies, key, async () => {
      const path = this.#allocateCopyPath();
      await writeNormalizedCopy(readRecords(file.local, layout, spec), layout, spec, path);
      return path;
    });
  }
}

// A new file is read twice: to profile it, and to build its periods. Planning and parsing text cost several times as
// much as reading Parquet, so the first read caches the typed rows in a temporary Parquet file for the second.

import { existsSync, statSync } from "node:fs";
import { listInstantColumns } from "../../compiler/sources/instants.ts";
import type { Engine } from "../../engine/engine.ts";
import { buildIntegerTableSql } from "../../graph/batch-sql.ts";
import type { SourceTable } from "../../graph/types.ts";
import type { InspectedFile } from "../../readers/layout.ts";
import { encodeLayout } from "../../readers/layout-codec.ts";
import type { FileReader } from "../../readers/reader.ts";
import { FILE_INDEX, RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { buildIntegerLookupSql, buildParquetScanSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { TempFiles } from "../../storage/temp-directory.ts";
import { groupBy, sumBy } from "../../util/collections.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { getFileSpec } from "../file-spec.ts";

export interface InputFile extends InspectedFile {
  readonly inputIndex: number;
}

interface ParserServices {
  readonly timezone: string;
  readonly reader: () => Promise<FileReader>;
}

interface CacheEntry {
  /** The temporary Parquet file that holds a delivery's rows. */
  readonly path: string;
  /** The delivery's `FILE_INDEX` in that file. */
  readonly fileIndex: number;
}

/** The maximum total size of text files to cache in one run. More is not worth the disk space. */
const MAX_SOURCE_BYTES = 8 * 2 ** 30;

/** Returns true if the table's rows need their record numbers. */
export const isNumbered = ({ key, mergeStrategy }: SourceTable): boolean =>
  mergeStrategy === "changes" || (key.length > 0 && mergeStrategy !== "dump");

function createKeyFunction(services: ParserServices, table: SourceTable): (file: InputFile) => string {
  const specHashes = table.sourceInputs.map((_, inputIndex) =>
    hashJson([getFileSpec(services, table, inputIndex), isNumbered(table)]),
  );
  return ({ inputIndex, hash, layout }) => hashJson([specHashes[inputIndex], hash, encodeLayout(layout)]);
}

/** Holds the parsed rows of text files from profiling until they are built. */
export class ParsedRowCache {
  readonly #entries = new Map<string, CacheEntry>();
  /** The total size of the text files that have been cached. */
  #sourceByteCount = 0;

  /** Caches `inputFiles`, which belong to one input. Caches nothing on a data error, which a later read reports. */
  async addFiles(
    services: ParserServices & { readonly engine: Engine; readonly tempFiles: TempFiles },
    table: SourceTable,
    inputFiles: readonly InputFile[],
  ): Promise<void> {
    const { engine, tempFiles } = services;
    const files = inputFiles.filter(({ layout }) => layout.format !== "parquet" && layout.format !== "empty");
    const byteCount = sumBy(files, ({ local }) => statSync(local).size);
    // If periods do not come from a column, profiling only counts rows and parses no value.
    const isCacheable = table.periodSource.by === "column" && !table.holdsRejects && files.length > 0;
    if (!isCacheable || this.#sourceByteCount + byteCount > MAX_SOURCE_BYTES) return;
    const path = tempFiles.allocatePath();
    const spec = getFileSpec(services, table, assertDefined(files[0], "first file").inputIndex);
    try {
      // Building the query reads the files that need a normalized copy, so it can raise a data error too.
      const rowsSql = await (await services.reader()).select(files, spec, isNumbered(table));
      await engine.run(
        `COPY (${rowsSql}) TO ${quoteLiteral(path)} (FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0)`,
      );
    } catch (error) {
      if (hasErrorKind(error, "data")) return;
      throw error;
    }
    this.#sourceByteCount += byteCount;
    const getKey = createKeyFunction(services, table);
    for (const [fileIndex, file] of files.entries()) this.#entries.set(getKey(file), { path, fileIndex });
  }

  /** Selects the columns that `table` reads, with `FILE_INDEX`, `ROW_ERROR`, and `RECORD_NUMBER` if `numbered`. */
  async selectRows(services: ParserServices, table: SourceTable, files: readonly InputFile[], numbered: boolean) {
    const usableEntries = this.#entries.size > 0 && (isNumbered(table) || !numbered) ? this.#entries : undefined;
    const getKey = createKeyFunction(services, table);
    const lookups = files.map((file, index) => {
      const cached = usableEntries?.get(getKey(file));
      // An erasure clears the temporary directories of every process.
      return { file, index, cached: cached && existsSync(cached.path) ? cached : undefined };
    });
    const selects: string[] = [];
    for (const group of groupBy(lookups, ({ file, cached }) => cached?.path ?? file.inputIndex).values()) {
      const { file, cached } = assertDefined(group[0], "first file of the group");
      const fileIndexes = group.map(({ index }) => index);
      if (cached) {
        const columns = [...table.reads, ...listInstantColumns(table.reads)].map(
          ({ name, type }) => `${quoteIdentifier(name)}::${type} AS ${quoteIdentifier(name)}`,
        );
        const indexMappingSql = buildIntegerTableSql({
          [FILE_INDEX]: group.map((lookup) => assertDefined(lookup.cached, "cache entry").fileIndex),
          __at: fileIndexes,
        });
        selects.push(`SELECT ${columns}, __at AS ${FILE_INDEX}, ${ROW_ERROR}${numbered ? `, ${RECORD_NUMBER}` : ""}
        FROM ${buildParquetScanSql([cached.path])} JOIN (${indexMappingSql}) USING (${FILE_INDEX})`);
        continue;
      }
      const groupFiles = group.map((lookup) => lookup.file);
      const rowsSql = await (await services.reader()).select(
        groupFiles,
        getFileSpec(services, table, file.inputIndex),
        numbered,
      );
      const fileIndexSql =
        groupFiles.length === files.length ? FILE_INDEX : buildIntegerLookupSql(fileIndexes, FILE_INDEX);
      selects.push(`SELECT * REPLACE (${fileIndexSql} AS ${FILE_INDEX}) FROM (${rowsSql})`);
    }
    return selects.join(" UNION ALL BY NAME ");
  }
}

// Runs queries of the lake's views, one at a time, inside a sandbox process.
import type { Engine } from "../../../engine/engine.ts";
import { describeColumns, type ParameterValue, type RawResult, streamRawResult } from "../../../engine/prepared.ts";
import { findRequiredObjects } from "../../../query/prune.ts";
import { createSandboxEngine, lockConfiguration } from "../../../query/sandbox.ts";
import { buildViewSql } from "../../../query/views.ts";
import { quoteIdentifier, quoteLiteral } from "../../../sql/quote.ts";
import { assertDefined, hasErrorKind } from "../../../util/errors.ts";
import { hashJson } from "../../../util/hash.ts";
import { throwSqlError } from "../errors.ts";
import { BINARY_FORMAT, getFormat } from "../messages.ts";
import type {
  CatalogTable,
  LakePlan,
  LakePlanRequest,
  LakeRequest,
  LakeStartRequest,
  RowBatch,
  ViewDefinition,
} from "../requests.ts";
import { findTypeByOid, getOid, toField, toPostgresType } from "../types.ts";
import { type DataRows, encodeDataRows, toBinaryColumn } from "./data-rows.ts";
import { DIALECT_MACROS_SQL } from "./dialect.ts";
import { type BoundParameter, bindParameter } from "./parameters.ts";
import { toLakeError } from "./sql-state.ts";
import { replaceParameters, type Translation, translateQuery } from "./translate.ts";
import { buildBinarySql, buildTextSql } from "./value-sql.ts";
import { ViewSet } from "./view-set.ts";

const BATCH_BYTES = 1 << 19;
const MAX_CACHED_TRANSLATIONS = 200;
const MAX_CACHED_SQL_LENGTH = 50_000;

interface PlannedQuery {
  readonly request: LakePlanRequest;
  readonly translation: Translation;
  readonly parameters: readonly BoundParameter[];
}

const formatLiteral = (value: ParameterValue): string =>
  value === null ? "NULL" : typeof value === "string" ? quoteLiteral(value) : `[${value.map(formatLiteral)}]`;

const isBinaryColumn = ({ request }: PlannedQuery, index: number): boolean =>
  getFormat(request.binding?.resultFormats ?? [], index) === BINARY_FORMAT;

/** Wraps the query in a projection to the wire formats, which keeps the order of its rows. */
function buildExecutionSql(query: PlannedQuery): string {
  const { request, translation, parameters } = query;
  const casts = parameters.map(({ duckdbType }, index) => `CAST($${index + 1} AS ${duckdbType})`);
  const items = translation.columns.map(({ type }, index) =>
    isBinaryColumn(query, index)
      ? buildBinarySql(`c${index}`, type)
      : buildTextSql(`c${index}`, type, request.timezone),
  );
  const names = translation.columns.map((_, index) => `c${index}`);
  return `SELECT ${items.join(", ")} FROM (${replaceParameters(translation.sql, casts)}) AS result(${names.join(", ")})`;
}

async function* encodeResult(result: RawResult, query: PlannedQuery): AsyncGenerator<DataRows, void> {
  const binaryTypes = query.translation.columns.map(
    ({ type }, index) => isBinaryColumn(query, index) && toPostgresType(type),
  );
  try {
    for (let chunk = await result.readChunk(); chunk; chunk = await result.readChunk()) {
      const columns = chunk.map((column, index) => {
        const binaryType = binaryTypes[index];
        return binaryType ? toBinaryColumn(column, binaryType) : column;
      });
      yield* encodeDataRows(columns, BATCH_BYTES);
    }
  } finally {
    result.close();
  }
}

class LakeWorker {
  readonly #engine: Engine;
  readonly #views: ViewSet;
  readonly #translations = new Map<string, Translation>();
  #query: PlannedQuery | undefined;
  #rows: AsyncGenerator<DataRows, void> | undefined;

  constructor({ timezone, megabytes }: LakeStartRequest) {
    this.#engine = createSandboxEngine(timezone, megabytes);
    this.#views = new ViewSet(this.#engine, timezone);
  }

  async handleRequest(request: LakeRequest): Promise<unknown> {
    switch (request.type) {
      case "start":
        await this.#engine.run(
          `${DIALECT_MACROS_SQL} SET allowed_configs = ['TimeZone'];
          SET allowed_directories = [${request.directories.map(quoteLiteral)}]`,
        );
        return lockConfiguration(this.#engine, []);
      case "plan":
        return this.#plan(request);
      case "execute":
        return this.#execute(request.paths);
      case "fetch":
        return this.#fetch();
      case "close":
        return this.closeResult();
      case "listTables":
        return this.#listTables(request.definitions);
    }
  }

  async closeResult(): Promise<void> {
    await this.#rows?.return();
    [this.#rows, this.#query] = [undefined, undefined];
    await this.#views.dropResults();
  }

  /** A translation depends only on the query and on the columns of its views, which the cache key covers. */
  async #translate(request: LakePlanRequest): Promise<Translation> {
    const definitions = request.views.map((view): ViewDefinition => [view.name, buildViewSql(view, () => undefined)]);
    const key = hashJson([request.sql, request.parameterOids, definitions]);
    const cached = this.#translations.get(key);
    if (cached) return cached;
    await this.#views.define(definitions);
    const translation = await translateQuery(this.#engine, request);
    if (this.#translations.size >= MAX_CACHED_TRANSLATIONS) this.#translations.clear();
    if (translation.sql.length <= MAX_CACHED_SQL_LENGTH) this.#translations.set(key, translation);
    return translation;
  }

  async #plan(request: LakePlanRequest): Promise<LakePlan> {
    await this.#views.setTimeZone(request.timezone);
    const translation = await this.#translate(request);
    const { binding, views } = request;
    const description = {
      parameterOids: translation.parameterTypes.map((type, index) => {
        const declaredOid = request.parameterOids[index] ?? 0;
        return findTypeByOid(declaredOid) ? declaredOid : getOid(type);
      }),
      fields: translation.columns.map(toField),
    };
    if (!binding) return { ...description, objects: [] };
    const parameters = translation.parameterTypes.map((type, index) => {
      const bytes = binding.values[index];
      if (bytes === undefined) throwSqlError("undefinedParameter", `there is no parameter $${index + 1}`);
      return bindParameter(type, bytes, getFormat(binding.parameterFormats, index));
    });
    this.#query = { request, translation, parameters };
    // Pruning evaluates only the conditions on `ds` and `hour`, and needs their values as constants.
    const constants = parameters.map(({ value, duckdbType }) => `CAST(${formatLiteral(value)} AS ${duckdbType})`);
    const objects = await findRequiredObjects(this.#engine, replaceParameters(translation.sql, constants), views);
    return { ...description, objects };
  }

  async #execute(paths: ReadonlyMap<string, string>): Promise<RowBatch> {
    const query = assertDefined(this.#query, "planned query");
    await this.#views.defineOverFiles(query.request.views, paths);
    const values = query.parameters.map(({ value }) => value);
    this.#rows = encodeResult(await streamRawResult(this.#engine, buildExecutionSql(query), values), query);
    return this.#fetch();
  }

  async #fetch(): Promise<RowBatch> {
    const rows = assertDefined(this.#rows, "open result");
    const parts: Buffer[] = [];
    let [rowCount, byteCount] = [0, 0];
    while (byteCount < BATCH_BYTES) {
      const { value: part } = await rows.next();
      if (!part) break;
      parts.push(part.bytes);
      [rowCount, byteCount] = [rowCount + part.rowCount, byteCount + part.bytes.length];
    }
    const isLast = byteCount < BATCH_BYTES;
    if (isLast) await this.closeResult();
    return { bytes: Buffer.concat(parts), rowCount, isLast };
  }

  /** Omits a model whose SQL no longer binds, so that the other tables are still listed. */
  async #listTables(definitions: readonly ViewDefinition[]): Promise<CatalogTable[]> {
    const tables: CatalogTable[] = [];
    for (const definition of definitions) {
      const [name] = definition;
      try {
        await this.#views.define([definition]);
        tables.push({ name, columns: await describeColumns(this.#engine, `FROM ${quoteIdentifier(name)}`) });
      } catch (error) {
        if (!hasErrorKind(error, "data")) throw error;
      }
    }
    return tables;
  }
}

export function createLakeHandler(): (request: LakeRequest) => Promise<unknown> {
  let worker: LakeWorker | undefined;
  return async (request) => {
    if (request.type === "start") worker = new LakeWorker(request);
    try {
      return await assertDefined(worker, "started worker").handleRequest(request);
    } catch (error) {
      await worker?.closeResult();
      throw toLakeError(error);
    }
  };
}

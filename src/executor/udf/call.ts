// Calls a `map` function for the inputs that have no cached output.

import { findStageByHash } from "../../compiler/udf/user-functions.ts";
import type { MapFunction } from "../../definition/models.ts";
import type { MapCall, ModelTable } from "../../graph/types.ts";
import { getUdfCachePrefix } from "../../lake/udf-cache.ts";
import { UDF_INPUT_KEY } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { bisectDataErrors, mapConcurrently } from "../../util/concurrency.ts";
import { FdeError, getErrorMessage } from "../../util/errors.ts";
import type { UdfServices } from "../context.ts";
import { buildUdfKeySql, openUdfResultCache } from "./cache.ts";
import type { UdfState } from "./session-cache.ts";
import { buildValuesSql, formatValue, isRecord, readValues, type SerializedValue, serializeValue } from "./values.ts";

interface UdfOutput {
  readonly key: string;
  readonly input: unknown;
  readonly values: readonly SerializedValue[];
}

/** Outputs are saved after this many calls or this interval, which bounds what a crash loses. */
const MAX_UNSAVED_OUTPUTS = 20_000;
const SAVE_INTERVAL_MS = 20_000;

function serializeOutput(result: unknown, { columns }: MapCall, timezone: string): SerializedValue[] {
  return columns.map((column) => {
    if (isRecord(result) && result[column.name] !== undefined)
      return serializeValue(result[column.name], column, timezone);
    throw new Error(
      `it returned ${formatValue(result)}, which has no "${column.name}". Return null for a missing value.`,
    );
  });
}

/** Calls `mapFunction` for each row of `inputTable`, a table of keys and inputs, and records the output or failure. */
async function computeOutputs(
  services: Pick<UdfServices, "engine" | "timezone" | "signal">,
  call: MapCall,
  mapFunction: MapFunction,
  { resultCache, failures }: UdfState,
  inputTable: string,
) {
  const inputNames = call.reads.map(({ name }) => name);
  const recordFailure = ({ key, input }: Omit<UdfOutput, "values">, message: string): void => {
    failures.set(key, `map failed for ${formatValue(input)}: ${message}`);
  };
  const cacheOutputs = async (outputs: readonly UdfOutput[]): Promise<never[]> => {
    const rows = outputs.map(({ key, values }) => [key, ...values]);
    const valuesSql = buildValuesSql([{ name: UDF_INPUT_KEY, type: "VARCHAR" }, ...call.columns], rows);
    await (await resultCache).add(`FROM ${inputTable} JOIN (${valuesSql}) USING (${UDF_INPUT_KEY})`);
    return [];
  };
  const unsavedOutputs: UdfOutput[] = [];
  let savedAt = Date.now();
  const saveOutputs = async (): Promise<void> => {
    savedAt = Date.now();
    if (unsavedOutputs.length > 0)
      await bisectDataErrors<UdfOutput, void>(unsavedOutputs.splice(0), cacheOutputs, recordFailure);
  };
  const rows = await readValues(
    services.engine,
    `SELECT ${UDF_INPUT_KEY}, ${quoteIdentifiers(inputNames)} FROM ${inputTable} ORDER BY ${UDF_INPUT_KEY}`,
  );
  await mapConcurrently(rows, call.concurrency, async ([keyValue, ...values]) => {
    const [key, input] = [String(keyValue), Object.fromEntries(inputNames.map((name, index) => [name, values[index]]))];
    if (failures.has(key)) return;
    services.signal?.throwIfAborted();
    try {
      const outputValues = serializeOutput(await mapFunction({ ...input } as never), call, services.timezone);
      unsavedOutputs.push({ key, input, values: outputValues });
    } catch (error) {
      recordFailure({ key, input }, getErrorMessage(error));
    }
    if (unsavedOutputs.length >= MAX_UNSAVED_OUTPUTS || Date.now() - savedAt > SAVE_INTERVAL_MS) await saveOutputs();
  });
  await saveOutputs();
  const failure = rows.map(([key]) => failures.get(String(key))).find(Boolean);
  if (failure) throw new FdeError("data", failure);
}

/**
 * Returns a query for the rows of `query` with the function's outputs. The rows are materialized once, so that the keys
 * that are joined equal the keys that were computed, to the last digit of a float. The tables that the returned query
 * reads are added to `tempTables`, which the caller drops.
 */
export async function applyUdf(
  services: UdfServices,
  table: ModelTable,
  call: MapCall,
  query: string,
  tempTables: string[],
) {
  const { engine, udfCache } = services;
  const createTempTable = async (sql: string): Promise<string> => {
    const name = await engine.materializeQuery(sql);
    tempTables.push(name);
    return name;
  };
  const rows = await createTempTable(`SELECT *, ${buildUdfKeySql(call)} AS ${UDF_INPUT_KEY} FROM (${query})`);
  const state = udfCache.getState(engine, getUdfCachePrefix(call, services.timezone), () =>
    openUdfResultCache(services, call, udfCache.bypassesLake, services.resolveCacheScope(table, [call])),
  );
  const { newResults, allResults, recordUsage } = await state.resultCache;
  const results = services.refreshesUdfResults ? newResults : allResults;
  await recordUsage(table.definitionHash);
  await state.runExclusive(async () => {
    const inputs = call.reads.map(
      ({ name, type }) => `first(${quoteIdentifier(name)})::${type} AS ${quoteIdentifier(name)}`,
    );
    const inputTable = await createTempTable(
      `SELECT ${UDF_INPUT_KEY}, ${inputs} FROM ${rows} ANTI JOIN ${results} USING (${UDF_INPUT_KEY}) GROUP BY ${UDF_INPUT_KEY}`,
    );
    await computeOutputs(
      services,
      call,
      findStageByHash(services.getDeclaration(table), call.hash).fn,
      state,
      inputTable,
    );
  });
  return `SELECT ${rows}.* EXCLUDE (${UDF_INPUT_KEY}), ${quoteIdentifiers(call.columns.map(({ name }) => name))}
    FROM ${rows} LEFT JOIN ${results} AS __outputs USING (${UDF_INPUT_KEY})
    WHERE CASE WHEN __outputs.${UDF_INPUT_KEY} IS NULL THEN error('Internal error: a map input has no output.') ELSE true END`;
}

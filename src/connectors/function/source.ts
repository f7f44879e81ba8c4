// Writes the records that a `rows` function yields as JSON Lines, without loss of precision.

import { redactMessage } from "../../definition/secrets/redact.ts";
import type { RowsFunction, RowsInput, RowsPeriod } from "../../definition/source-inputs.ts";
import { formatDs, getHourOfDay } from "../../time/period.ts";
import { FdeError, getErrorMessage } from "../../util/errors.ts";
import type { PullContext, PullResult, PullSpec, SourceConnector } from "../source.ts";
import { spoolToFile } from "../spool.ts";

const CHUNK_LENGTH = 1 << 16;

function throwUnsupportedValue(key: string, description: string): never {
  throw new FdeError(
    "data",
    `the field "${key}" is ${description}. Yield text, numbers, bigints, booleans, dates, or lists and objects of them.`,
  );
}

/** Serializes `value`. `JSON.stringify` would throw on a bigint, and write null for NaN or an invalid date. */
function serializeJson(value: unknown, key: string): string {
  if (value === null || value === undefined) return "null";
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : `"${value}"`;
  if (typeof value !== "object") return JSON.stringify(value) ?? throwUnsupportedValue(key, `a ${typeof value}`);
  if (value instanceof Date && Number.isNaN(value.getTime())) throwUnsupportedValue(key, "an invalid date");
  if (value instanceof Promise) throwUnsupportedValue(key, "a promise that was not awaited");
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) throwUnsupportedValue(key, "binary");
  if ("toJSON" in value && typeof value.toJSON === "function") return serializeJson(value.toJSON(), key);
  if (Array.isArray(value) || value instanceof Set) return `[${Array.from(value, (item) => serializeJson(item, key))}]`;
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return `{${entries.map(([name, item]) => `${JSON.stringify(String(name))}:${serializeJson(item, name)}`)}}`;
}

function describePeriod({ grain, period, bounds: [start, end] }: PullSpec<never>): RowsPeriod {
  const hour = grain === "hour" ? getHourOfDay(period) : undefined;
  return Object.freeze({ ds: formatDs(period), hour, start: new Date(start), end: new Date(end) });
}

function pullRows(context: PullContext, rowsFunction: RowsFunction, spec: PullSpec<never>): Promise<PullResult> {
  async function* generateChunks(): AsyncGenerator<string> {
    let chunk = "";
    try {
      for await (const yielded of await rowsFunction(describePeriod(spec))) {
        for (const record of Array.isArray(yielded) ? yielded : [yielded]) {
          const line = serializeJson(record, "");
          if (line[0] !== "{")
            throw new FdeError(
              "data",
              `its function yielded ${redactMessage(line).slice(0, 40)}. Yield an object for each row.`,
            );
          chunk += `${line}\n`;
        }
        if (chunk.length < CHUNK_LENGTH) continue;
        yield chunk;
        chunk = "";
      }
    } catch (error) {
      const cause = error instanceof Error && error.cause ? ` (${getErrorMessage(error.cause)})` : "";
      throw new FdeError(
        "data",
        redactMessage(
          error instanceof FdeError ? error.message : `its function threw: ${getErrorMessage(error)}${cause}`,
        ),
      );
    }
    yield chunk;
  }
  return spoolToFile(context, generateChunks());
}

export const functionSource: SourceConnector<RowsInput> = {
  getIdentity: ({ fn }) => fn,
  pull: ({ fn }, spec, context) => pullRows(context, fn, spec),
};

// Reads selected records of a file as raw text.

import type { Engine } from "../engine/engine.ts";
import { formatIntegerList } from "../sql/quote.ts";
import { createTempPath } from "../storage/temp-directory.ts";
import { deduplicate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { FileSpec } from "./file-spec.ts";
import { stringifyJson } from "./json/json-values.ts";
import type { FileLayout } from "./layout.ts";
import { withExactRows } from "./parquet/exact-rows.ts";
import { readRecords } from "./records.ts";

export interface RawRecord {
  readonly ordinal: number;
  /** The line on which it starts, or else the number of its row or record. */
  readonly lineNumber: number;
  /** Its text, or its values as JSON. */
  readonly text: string;
}

export async function* readRawRecords(
  engine: Engine,
  { local, layout }: { local: string; layout: FileLayout },
  spec: FileSpec,
  ordinals: readonly number[],
  tempDirectory: string,
): AsyncGenerator<RawRecord> {
  if (layout.format === "empty" || ordinals.length === 0) return;
  if (layout.format === "parquet") {
    const records = await withExactRows(engine, local, createTempPath(tempDirectory), (selectSql) =>
      engine.queryRows<{ text: string }>(
        `SELECT to_json(__record)::VARCHAR AS text FROM (${selectSql}
        WHERE file_row_number + 1 IN (SELECT unnest(${formatIntegerList(ordinals)})) ORDER BY file_row_number) AS __record`,
      ),
    );
    const sortedOrdinals = deduplicate(ordinals).sort((a, b) => a - b);
    return yield* records.map(({ text }, index) => {
      const ordinal = assertDefined(sortedOrdinals[index], "record ordinal");
      return { ordinal, lineNumber: ordinal, text };
    });
  }
  const remainingOrdinals = new Set(ordinals);
  let ordinal = 0;
  for await (const { lineNumber, raw } of readRecords(local, layout, spec)) {
    if (!remainingOrdinals.delete(++ordinal)) continue;
    yield {
      ordinal,
      lineNumber,
      text: typeof raw === "string" ? raw.replace(/^[\r\n]+|[\r\n]+$/g, "") : stringifyJson(raw),
    };
    if (remainingOrdinals.size === 0) return;
  }
}

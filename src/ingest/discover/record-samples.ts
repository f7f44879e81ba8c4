// Reads the first records of a delivery as text, without a table's columns, to compare two files.

import { buildParquetScanSql } from "../../sql/quote.ts";
import { groupBy } from "../../util/collections.ts";
import type { Services } from "../context.ts";
import {
  type ContentServices,
  type FileVersion,
  readLocalFile,
  takeBytes,
  withDeliveredFile,
} from "./file-contents.ts";

export type SampleServices = ContentServices & Services<"engine">;

const SAMPLE_BYTES = 4 << 20;
const SAMPLE_ROW_COUNT = 50_000;

/** Returns the lines of `text` that are records. Title rows, the header and the lines of indented JSON are not. */
function listRecordLines(text: string): string[] {
  if (text.includes("\0")) return [];
  const lines = text
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith("#"));
  if (/^[[{]/.test(lines[0] ?? "")) return lines.filter((line) => /^\{.*\}$/.test(line));
  const countSeparators = (line: string): number => line.replace(/"[^"]*"/g, "").match(/[,;\t|]/g)?.length ?? 0;
  const linesByWidth = groupBy(lines, countSeparators);
  return linesByWidth.get(Math.max(...linesByWidth.keys()))?.slice(1) ?? [];
}

async function sampleText(chunks: AsyncIterable<Uint8Array>): Promise<string[]> {
  const sample: Uint8Array[] = [];
  for await (const chunk of takeBytes(chunks, SAMPLE_BYTES)) sample.push(chunk);
  return listRecordLines(Buffer.concat(sample).toString());
}

async function sampleParquet({ engine }: SampleServices, local: string): Promise<string[]> {
  const rows = await engine.queryRows<{ digest: string }>(
    `SELECT md5(__record::VARCHAR) AS digest FROM (FROM ${buildParquetScanSql([local])} LIMIT ${SAMPLE_ROW_COUNT}) AS __record`,
  );
  return rows.map(({ digest }) => digest);
}

/** Reads the first visible sheet. Its header is the first of its widest rows. */
async function sampleWorkbook(local: string): Promise<string[]> {
  const { openWorkbook } = await import("../../readers/xlsx/workbook.ts");
  const sheet = (await openWorkbook(local)).find(({ hidden }) => !hidden);
  let [records, headerWidth] = [[] as string[], 0];
  for await (const { cells } of sheet?.read().rows ?? []) {
    const values = cells.filter((cell) => cell !== null);
    if (values.length > headerWidth) [records, headerWidth] = [[], values.length];
    else if (values.length >= Math.min(2, headerWidth) && records.push(JSON.stringify(values)) >= SAMPLE_ROW_COUNT)
      break;
  }
  return records;
}

/** The result is empty if the file cannot be read. */
export async function readRecordSample(services: SampleServices, delivery: FileVersion): Promise<ReadonlySet<string>> {
  const { readSignature } = await import("../../readers/inspect.ts");
  const records = await withDeliveredFile(services, delivery, async (local) => {
    const { container } = await readSignature(local);
    if (container === "parquet") return sampleParquet(services, local);
    return container === "zip" ? sampleWorkbook(local) : readLocalFile(local, sampleText);
  });
  return new Set(records);
}

// Converts a table state to the actions of a Delta log.

import { type Field, parseFields, type Type } from "../../engine/type-tree.ts";
import { getDigitCounts } from "../../engine/types.ts";
import { getPartitionColumns } from "../../graph/batch-sql.ts";
import { getFormatTypeName } from "../../graph/table-format-types.ts";
import { assertDefined } from "../../util/errors.ts";
import type { TableLocation } from "../table-format/table-format.ts";
import type { DataFile, PublishedState, Statistics } from "../table-format/table-state.ts";

function toDeltaType(type: Type): unknown {
  if (typeof type === "string") return assertDefined(getFormatTypeName("delta", type), "Delta type name");
  if (type.kind === "struct") return toDeltaStruct(type.fields);
  const [first, second] = type.fields.map((field) => toDeltaType(field.type));
  return type.kind === "list"
    ? { type: "array", elementType: first, containsNull: true }
    : { type: "map", keyType: first, valueType: second, valueContainsNull: true };
}

const toDeltaStruct = (fields: readonly Field[]) => ({
  type: "struct",
  fields: fields.map(({ name, type }) => ({ name, type: toDeltaType(type), nullable: true, metadata: {} })),
});

/** No other writer supports this feature, so the protocol forbids them to change the table. Readers ignore it. */
const READ_ONLY_FEATURE = "fdeIsTheOnlyWriter";

export function buildTableActions({ id, grain, fields, features = [] }: PublishedState): object[] {
  const partitionColumns = getPartitionColumns(grain);
  const readerProtocol =
    features.length > 0 ? { minReaderVersion: 3, readerFeatures: features } : { minReaderVersion: 1 };
  const metaData = {
    id,
    format: { provider: "parquet", options: {} },
    schemaString: JSON.stringify(toDeltaStruct([...fields, ...parseFields(partitionColumns)])),
    partitionColumns: partitionColumns.map(({ name }) => name),
    // Tombstones exist for VACUUM, which gc replaces, so checkpoints need not include them.
    configuration: { "delta.deletedFileRetentionDuration": "interval 0 seconds" },
  };
  return [
    { protocol: { ...readerProtocol, minWriterVersion: 7, writerFeatures: [...features, READ_ONLY_FEATURE] } },
    { metaData },
  ];
}

/** Returns undefined outside the years 1 to 9999, which includes infinite values. */
function formatIsoTime(milliseconds: number): string | undefined {
  const text = new Date(milliseconds).toJSON();
  return /^(?!0000)\d{4}-/.test(text) ? text : undefined;
}

/** Returns `bound` as JSON, or undefined if a reader might misread it. Readers keep times to the millisecond. */
function formatBoundJson(type: string, bound: string, side: "min" | "max"): string | undefined {
  if (type === "VARCHAR") return JSON.stringify(bound);
  if (type === "FLOAT" || type === "DOUBLE") return Number.isFinite(Number(bound)) ? bound : undefined;
  if (type === "DATE") return JSON.stringify(formatIsoTime(Number(bound) * 86_400_000)?.slice(0, 10));
  if (type.startsWith("TIMESTAMP")) {
    const [milliseconds, microseconds] = [BigInt(bound) / 1000n, BigInt(bound) % 1000n];
    const text = formatIsoTime(
      Number(milliseconds) + (side === "min" ? -Number(microseconds < 0) : Number(microseconds > 0)),
    );
    return JSON.stringify(type === "TIMESTAMP" ? text?.slice(0, -1) : text);
  }
  const digitCounts = getDigitCounts(type);
  if (!digitCounts || !type.startsWith("DECIMAL")) return digitCounts && bound;
  // Some readers parse a decimal as a double.
  const [sign, digits] = [
    bound.startsWith("-") ? "-" : "",
    bound.replace("-", "").padStart(digitCounts.fraction + 1, "0"),
  ];
  const pointIndex = digits.length - digitCounts.fraction;
  return digits.length > 15
    ? undefined
    : `${sign}${digits.slice(0, pointIndex)}.${digits.slice(pointIndex)}`.replace(/\.$/, "");
}

function formatStatistics({ rows, statistics }: DataFile): string {
  const formatByColumn = (formatValue: (column: Statistics) => unknown): string => {
    const entries = statistics
      .map((column) => [JSON.stringify(column[0]), formatValue(column)])
      .filter(([, json]) => json);
    return `{${entries.map((pair) => pair.join(":")).join()}}`;
  };
  const minValues = formatByColumn(([, type, , bound]) => bound !== null && formatBoundJson(type, bound, "min"));
  const maxValues = formatByColumn(([, type, , , bound]) => bound !== null && formatBoundJson(type, bound, "max"));
  const nullCounts = formatByColumn(([, , nullCount]) => String(nullCount));
  return `{"numRecords":${rows},"minValues":${minValues},"maxValues":${maxValues},"nullCount":${nullCounts}}`;
}

/** Release 0.1.0 added the objects on S3 by absolute URI, and the action that removes one must have the same path. */
export const getDataFileUri = ({ store, keyPrefix }: TableLocation, { key }: DataFile): string =>
  key.startsWith(keyPrefix)
    ? key.slice(keyPrefix.length)
    : encodeURI(`${store.url}/${key}`).replace(/[?#]/g, encodeURIComponent);

export function buildAddAction(location: TableLocation, file: DataFile, dataChange: boolean): object {
  const [ds, hour] = file.label.split("T");
  const partitionValues = ds === "all" ? {} : { ds, hour: hour && String(Number(hour)) };
  const { bytes: size, time: modificationTime } = file;
  return {
    add: {
      path: getDataFileUri(location, file),
      partitionValues,
      size,
      modificationTime,
      dataChange,
      stats: formatStatistics(file),
    },
  };
}

export const encodeActions = (actions: readonly object[]): string =>
  actions.map((action) => `${JSON.stringify(action)}\n`).join("");

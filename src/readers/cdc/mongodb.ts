// Debezium's MongoDB connector writes documents as text in extended JSON, and may describe an update by its difference.

import type { SourceColumn } from "../../graph/types.ts";
import { encodeJsonNumber, getNumberText } from "../json/json-values.ts";
import { normalizeFieldName } from "../match.ts";
import {
  type Change,
  type Fields,
  formatInstant,
  parseEmbeddedJson,
  type RowImages,
  toFields,
  toText,
} from "./change.ts";

const MISSING_ID_MESSAGE =
  'it names no document: it has no "before" and no message key. Land each message as {"key": ..., "value": ...}, or use a capture.mode with pre-images.';

/** Returns true if `path` is `ancestor` or a path below it. */
const isAtOrBelow = (path: string, ancestor: string): boolean =>
  `${normalizeFieldName(path)}.`.startsWith(`${normalizeFieldName(ancestor)}.`);

const isBelow = (path: string, ancestor: string): boolean =>
  isAtOrBelow(path, ancestor) && !isAtOrBelow(ancestor, path);

/** Returns the plain value of a type wrapper such as `{"$oid": ...}`, or undefined for any other object. */
function unwrapScalar(fields: Fields): unknown {
  const text = toText(fields.$numberLong ?? fields.$numberInt ?? fields.$numberDouble ?? fields.$numberDecimal);
  if (text) return /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(text) ? encodeJsonNumber(text) : text;
  if (fields.$date === undefined)
    return fields.$oid ?? fields.$uuid ?? toFields(fields.$binary)?.base64 ?? fields.$binary;
  const millis = getNumberText(fields.$date) ?? toText(toFields(fields.$date)?.$numberLong);
  return millis ? formatInstant(millis, 3) : fields.$date;
}

/** Replaces the type wrappers in `value`, which is at `path`, except those that one of `fieldPaths` reads into. */
function decodeExtendedJson(value: unknown, path: string, fieldPaths: readonly string[]): unknown {
  const decodeChild = (child: unknown, key: string | number) =>
    decodeExtendedJson(child, path ? `${path}.${key}` : `${key}`, fieldPaths);
  if (Array.isArray(value)) return value.map(decodeChild);
  const fields = toFields(value);
  if (!fields) return value;
  const scalar = unwrapScalar(fields);
  if (scalar !== undefined && !fieldPaths.some((fieldPath) => isBelow(fieldPath, path))) return scalar;
  return Object.fromEntries(Object.entries(fields).map(([key, child]) => [key, decodeChild(child, key)]));
}

/** Returns `document` with `value` at the path `keys`. An array index becomes an object key, which fields match too. */
function setPath(document: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  const fields = toFields(document) ?? {};
  return { ...fields, [key]: setPath(Object.hasOwn(fields, key) ? fields[key] : undefined, rest, value) };
}

/** Converts an `updateDescription` to a row, in which the columns that the update leaves unchanged are unavailable. */
function decodeUpdateDescription(description: Fields, id: unknown, columns: readonly SourceColumn[]): RowImages {
  const toList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
  const updatedFields = toFields(parseEmbeddedJson(description.updatedFields ?? {}));
  if (!updatedFields) return { row: {}, errorMessage: 'its "updatedFields" is not a document. Correct the line.' };
  const assignments = [
    ["_id", id] as const,
    ...Object.entries(updatedFields),
    ...toList(description.removedFields).map((path) => [toText(path), null] as const),
  ];
  const truncatedPaths = toList(description.truncatedArrays).map((array) => toText(toFields(array)?.field));
  const isPartlyUpdated = (field: string) =>
    assignments.some(([path]) => isBelow(path, field)) ||
    truncatedPaths.some((path) => isAtOrBelow(path, field) || isAtOrBelow(field, path));
  const isAssigned = (field: string) => assignments.some(([path]) => isAtOrBelow(field, path));
  const partlyUpdated = columns.flatMap(({ fields }) => fields).find(isPartlyUpdated);
  return {
    row: toFields(assignments.reduce<unknown>((row, [path, value]) => setPath(row, path.split("."), value), {})) ?? {},
    unavailable: columns.flatMap(({ fields }) => (fields.some(isAssigned) ? [] : fields.slice(0, 1))),
    isPartial: true,
    errorMessage:
      partlyUpdated &&
      `it updates part of "${partlyUpdated}", and has no "after". Set the connector's capture.mode to change_streams_update_full.`,
  };
}

/** Decodes the row images of `event`. `messageKey` is the payload of its Kafka key, which has the `_id` as text. */
export function decodeMongoImages(
  event: Fields,
  op: Change["op"],
  messageKey: Fields | undefined,
  allColumns: readonly SourceColumn[],
): RowImages {
  const columns = allColumns.filter(({ fields }) => !fields[0]?.startsWith("$"));
  const fieldPaths = columns.flatMap(({ fields }) => fields);
  const decodeDocument = (document: unknown) => toFields(decodeExtendedJson(document, "", fieldPaths));
  const [before, after, filter] = [event.before, event.after, event.filter].map((text) =>
    toFields(parseEmbeddedJson(text)),
  );
  const decodedBefore = op === "U" ? decodeDocument(before) : undefined;
  if (after && op !== "D") return { row: decodeDocument(after) ?? {}, before: decodedBefore };
  const description = toFields(event.updateDescription);
  if (op !== "D" && !(op === "U" && description))
    return { row: {}, errorMessage: 'its "after" is not a document. Correct or remove the line.' };
  const id = (before ?? filter)?._id ?? parseEmbeddedJson(messageKey?.id);
  if (id === undefined) return { row: {}, errorMessage: MISSING_ID_MESSAGE };
  if (op === "D" || !description) return { row: decodeDocument(before ?? { _id: id }) ?? {} };
  const image = decodeUpdateDescription(description, id, columns);
  return { ...image, row: decodeDocument(image.row) ?? {}, before: decodedBefore };
}

// Iceberg's two kinds of Avro file, with the fields that fde fills. The numbers are the specification's field ids.
import { randomBytes } from "node:crypto";
import avro from "avsc";

const createField = (id: number, name: string, type: unknown) => ({ name, type, "field-id": id });

export const createOptionalField = (id: number, name: string, type: unknown) => ({
  ...createField(id, name, ["null", type]),
  default: null,
});

const createRecord = (name: string, fields: readonly object[]) => ({ type: "record", name, fields });

/** Creates an optional field that maps field ids to values of `type`. */
const createFieldIdMap = (id: number, name: string, keyId: number, type: string) =>
  createOptionalField(id, name, {
    type: "array",
    logicalType: "map",
    items: createRecord(`k${keyId}_v${keyId + 1}`, [
      createField(keyId, "key", "int"),
      createField(keyId + 1, "value", type),
    ]),
  });

export const buildManifestSchema = (partition: readonly object[]) =>
  createRecord("manifest_entry", [
    createField(0, "status", "int"),
    createOptionalField(1, "snapshot_id", "long"),
    createOptionalField(3, "sequence_number", "long"),
    createOptionalField(4, "file_sequence_number", "long"),
    createField(
      2,
      "data_file",
      createRecord("r2", [
        createField(134, "content", "int"),
        createField(100, "file_path", "string"),
        createField(101, "file_format", "string"),
        createField(102, "partition", createRecord("r102", partition)),
        createField(103, "record_count", "long"),
        createField(104, "file_size_in_bytes", "long"),
        createFieldIdMap(109, "value_counts", 119, "long"),
        createFieldIdMap(110, "null_value_counts", 121, "long"),
        createFieldIdMap(125, "lower_bounds", 126, "bytes"),
        createFieldIdMap(128, "upper_bounds", 129, "bytes"),
      ]),
    ),
  ]);

export const MANIFEST_LIST_SCHEMA = createRecord("manifest_file", [
  createField(500, "manifest_path", "string"),
  createField(501, "manifest_length", "long"),
  createField(502, "partition_spec_id", "int"),
  createField(517, "content", "int"),
  createField(515, "sequence_number", "long"),
  createField(516, "min_sequence_number", "long"),
  createField(503, "added_snapshot_id", "long"),
  createField(504, "added_files_count", "int"),
  createField(505, "existing_files_count", "int"),
  createField(506, "deleted_files_count", "int"),
  createField(512, "added_rows_count", "long"),
  createField(513, "existing_rows_count", "long"),
  createField(514, "deleted_rows_count", "long"),
  createOptionalField(507, "partitions", {
    type: "array",
    "element-id": 508,
    items: createRecord("r508", [
      createField(509, "contains_null", "boolean"),
      createOptionalField(518, "contains_nan", "boolean"),
      createOptionalField(510, "lower_bound", "bytes"),
      createOptionalField(511, "upper_bound", "bytes"),
    ]),
  }),
]);

const createAvroType = (schema: unknown): avro.Type => avro.Type.forSchema(schema as avro.Schema);

/** Encodes an object container file with one block. avsc's encoder cannot add Iceberg's keys to the header. */
export function encodeAvroFile(
  schema: object,
  header: Readonly<Record<string, string>>,
  records: readonly object[],
): Buffer {
  const metadata = { ...header, "avro.schema": JSON.stringify(schema), "avro.codec": "null" };
  const [syncMarker, type] = [randomBytes(16), createAvroType(schema)];
  const headerParts = [
    Buffer.from("Obj\x01"),
    createAvroType({ type: "map", values: "string" }).toBuffer(metadata),
    syncMarker,
  ];
  const body = Buffer.concat(records.map((record) => type.toBuffer(record)));
  const block = [createAvroType("long").toBuffer(records.length), createAvroType("bytes").toBuffer(body), syncMarker];
  return Buffer.concat(records.length > 0 ? [...headerParts, ...block] : headerParts);
}
